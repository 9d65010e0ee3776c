//! `FILES` is the whole subject, and nothing else.

use std::fs;
use std::path::Path;

use kernel_matrix_kernels::{FILES, problems};

#[test]
fn holds_every_source_and_snapshot_as_it_is_on_disk() {
    let mut wanted = ["kernel-matrix.toml", "pyproject.toml", "setup.py", "include/km/common.h"]
        .map(String::from)
        .to_vec();
    for problem in problems() {
        let kernel = problem.kernel;
        wanted.extend([
            format!("include/km/{kernel}.h"),
            format!("{kernel}/{kernel}.cu"),
            format!("{kernel}/{kernel}_cpu.cpp"),
            format!("snapshots/{}.snap", problem.snapshot_name()),
        ]);
    }
    for path in wanted {
        let embedded = FILES.iter().find(|(name, _)| *name == path).map(|(_, bytes)| *bytes);
        let on_disk = fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join(&path)).expect(&path);
        assert!(embedded == Some(&on_disk), "{path} is missing from FILES, or differs");
    }
}

#[test]
fn holds_no_rust_and_no_litter() {
    for (path, _) in FILES {
        let unwanted = [".rs", "Cargo.toml", ".snap.new", ".pyc", ".so", ".o"];
        assert!(!unwanted.iter().any(|ending| path.ends_with(ending)), "{path}");
    }
}
