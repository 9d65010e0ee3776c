use anyhow::{Result, bail};
use kernel_matrix_reports::Verdict;

/// Print a completion script for a shell
#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn run(_: Args) -> Result<Verdict> {
    bail!("this command is not built yet")
}
