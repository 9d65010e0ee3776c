//! Times the built-in kernels as each nvcc of a run compiled them.

use std::{collections::BTreeMap, path::Path, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use fs_err as fs;
use kernel_matrix_cells::{
    Version,
    results::{Bundle, BundleCell, Executor, bench::Bench},
};

use crate::{checks::numerics::runner::Runner, sys::process, workflows::bundle};

const LIMIT: Duration = Duration::from_secs(1800);

pub enum Benched {
    Timed(Bench),
    /// A cell that gives wrong numbers, so that nothing was timed.
    Wrong(Box<BundleCell>),
}

/// Checks one cell of each CUDA release on the GPU, and then times them. Their files are in `folder`.
///
/// `timer` takes a file to write the [`Bench`] to, and then each toolkit's name and library.
pub fn run(contents: Bundle, folder: &Path, cases: &Runner, timer: &Runner) -> Result<Benched> {
    let cells = contents.cells.into_iter().filter(|cell| !cell.own_cases);
    // The last of a release has the newest PyTorch, which only chose its flags.
    let cells: BTreeMap<Version, _> =
        cells.filter_map(|cell| Some((cell.cuda.clone()?, cell))).collect();
    ensure!(!cells.is_empty(), "that run has no CUDA cell of the built-in kernels");
    kernel_matrix_numerics::probe(Executor::Cuda)
        .map_err(|why| anyhow!("nothing was timed: {why}"))?;

    let results = tempfile::NamedTempFile::new()?;
    let mut command = timer.command();
    command.arg(results.path());
    for (version, mut cell) in cells {
        bundle::run(&mut cell, folder, cases);
        if cell.failures().next().is_some() {
            return Ok(Benched::Wrong(cell.into()));
        }
        let unchecked = cell.error.as_deref().unwrap_or_default();
        ensure!(cell.error.is_none(), "{} could not be checked: {unchecked}", cell.id);
        command
            .arg(format!("cuda {version}"))
            .arg(fs::canonicalize(folder.join(&cell.build.library))?);
    }
    process::run(&mut command, LIMIT)?.checked().context("the kernels could not be timed")?;
    Ok(Benched::Timed(serde_json::from_slice(&fs::read(results.path())?)?))
}
