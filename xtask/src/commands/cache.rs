use anyhow::{Result, bail};
use kernel_matrix_reports::Verdict;

/// Show what the cache holds, or prune it
#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn run(_: Args) -> Result<Verdict> {
    bail!("this command is not built yet")
}
