use anyhow::{Result, bail};
use kernel_matrix_reports::Verdict;

#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn run(_: Args) -> Result<Verdict> {
    bail!("`plan` is not implemented")
}
