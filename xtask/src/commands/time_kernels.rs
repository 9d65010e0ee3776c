use std::path::PathBuf;

use anyhow::Result;
use kernel_matrix_cells::results::Verdict;

/// Time the kernels of some libraries, as a child of `bench`
#[derive(clap::Args)]
pub(crate) struct Args {
    results: PathBuf,
    /// A toolkit's name and its library, for each toolkit
    libraries: Vec<PathBuf>,
}

pub(crate) fn run(Args { results, libraries }: Args) -> Result<Verdict> {
    let pairs = libraries
        .as_chunks()
        .0
        .iter()
        .map(|[name, path]| (name.display().to_string(), path.clone()));
    let bench = kernel_matrix_numerics::bench::run(&Vec::from_iter(pairs))
        .map_err(anyhow::Error::from_boxed)?;
    fs_err::write(results, serde_json::to_vec(&bench)?)?;
    Ok(Verdict::AsExpected)
}
