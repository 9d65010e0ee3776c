//! `FILES` is the whole subject, and nothing else.

use std::fs;
use std::path::Path;

use kernel_matrix_kernels::{FILES, problems};

#[test]
fn holds_every_source_and_snapshot_as_it_is_on_disk() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut wanted =
        ["pyproject.toml", "setup.py", "include/km/common.h", "python/tests/conftest.py"]
            .map(String::from)
            .to_vec();
    wanted.extend(Some("kernel-matrix.toml".into()).filter(|file| root.join(file).exists()));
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
        let on_disk = fs::read(root.join(&path)).expect(&path);
        assert!(
            embedded == Some(&on_disk),
            "{path} is missing from FILES, or differs: touch build.rs"
        );
    }
}

#[test]
fn holds_no_rust_and_no_litter() {
    for (path, _) in FILES {
        let unwanted = [".rs", "Cargo.toml", ".snap.new", ".pyc", ".so", ".o"];
        assert!(!unwanted.iter().any(|ending| path.ends_with(ending)), "{path}");
    }
}
