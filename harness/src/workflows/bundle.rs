//! Bundles: a run's device libraries, its snapshots and the runner, for a machine with a GPU.

use std::{
    collections::BTreeSet,
    path::{Component, Path},
    time::Duration,
};

use anyhow::{Result, ensure};
use flate2::{Compression, write::GzEncoder};
use fs_err as fs;
use kernel_matrix_cells::{
    InputError,
    results::{Bundle, BundleCell, CaseStatus, DeviceBuild},
};

use crate::{
    checks::numerics::runner::{Runner, Suite},
    sys::files,
};

/// The folder that an archive unpacks to.
pub const ARCHIVE: &str = "bundle.tar.gz";
/// What its `run` script writes.
pub const RESULTS: &str = "results.json";
pub(super) const TOP: &str = "kernel-matrix-bundle";
pub const MANIFEST: &str = "bundle.json";
const CELL_LIMIT: Duration = Duration::from_secs(1800);
const RUN_SCRIPT: &str = r#"#!/bin/sh
# Runs every case on this machine's GPU and writes results.json; `--out FILE` names another file.
here=$(dirname "$0")
exec "$here/kernel-matrix" bundle --run "$here" "$@"
"#;

const BENCH_SCRIPT: &str = r#"#!/bin/sh
# Times the built-in kernels with each nvcc on this machine's GPU; `--out FILE` saves the times there.
here=$(dirname "$0")
exec "$here/kernel-matrix" bench "$here" "$@"
"#;

/// Writes a `.tar.gz` of `bundle`, whose files are in the report's folder `run`.
pub fn pack(bundle: &Bundle, run: &Path, runner: &Runner, archive: &Path) -> Result<()> {
    let mut paths = BTreeSet::new();
    for BundleCell { build, .. } in &bundle.cells {
        verify(build, run)?;
        paths.insert(Path::new(&build.library).to_owned());
        let snapshots = files::files_below(&run.join(&build.snapshots))?;
        paths.extend(snapshots.into_iter().map(|file| Path::new(&build.snapshots).join(file)));
    }
    files::replace(archive, |file| {
        let mut tar = tar::Builder::new(GzEncoder::new(file, Compression::default()));
        let mut add = |path: &Path, mode, bytes: &[u8]| {
            let mut header = tar::Header::new_gnu();
            header.set_size(bytes.len() as u64);
            header.set_mode(mode);
            tar.append_data(&mut header, Path::new(TOP).join(path), bytes)
        };
        add(MANIFEST.as_ref(), 0o644, &serde_json::to_vec_pretty(bundle)?)?;
        add("run".as_ref(), 0o755, RUN_SCRIPT.as_bytes())?;
        add("bench".as_ref(), 0o755, BENCH_SCRIPT.as_bytes())?;
        add("kernel-matrix".as_ref(), 0o755, &fs::read(&runner.program)?)?;
        for path in &paths {
            add(path, 0o644, &fs::read(run.join(path))?)?;
        }
        tar.into_inner()?.finish()?;
        Ok(())
    })
}

/// Runs one cell of the bundle that is unpacked in `folder`, and returns what the runner printed.
pub fn run(cell: &mut BundleCell, folder: &Path, runner: &Runner) -> String {
    let build = &cell.build;
    let ran = verify(build, folder).and_then(|()| {
        let folder = fs::canonicalize(folder)?;
        let (code, snapshots) = (&folder.join(&build.library), &folder.join(&build.snapshots));
        let suite =
            Suite { executor: build.executor, own: cell.own_cases, code, ptx: &[], snapshots };
        runner.run(&suite, None, CELL_LIMIT)
    });
    let (outcomes, output) = ran.unwrap_or_else(|error| {
        cell.error = Some(format!("{error:#}"));
        Default::default()
    });
    let numerics: Vec<_> = outcomes.into_iter().map(|outcome| outcome.result).collect();
    let skipped = numerics.iter().find(|case| case.status == CaseStatus::NotRun);
    if let Some(case) = skipped
        && kernel_matrix_numerics::probe(build.executor).is_ok()
    {
        cell.error.clone_from(&case.reason);
    }
    cell.numerics = numerics;
    output
}

/// Refuses files that are outside `folder`, or are not those that the cell built.
fn verify(build: &DeviceBuild, folder: &Path) -> Result<()> {
    let inside =
        |path: &str| Path::new(path).components().all(|c| matches!(c, Component::Normal(_)));
    let refuse = |path: &str, why: &str| InputError(format!("{path} {why}"));
    for path in [&build.library, &build.snapshots] {
        ensure!(inside(path), refuse(path, "leads out of the folder"));
    }
    let changed = "has changed since the matrix was run";
    ensure!(
        files::file_sha256(&folder.join(&build.library))? == build.library_sha256,
        refuse(&build.library, changed)
    );
    ensure!(
        files::tree_sha256(&folder.join(&build.snapshots))? == build.snapshots_sha256,
        refuse(&build.snapshots, changed)
    );
    Ok(())
}
