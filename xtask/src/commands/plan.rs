use anyhow::Result;
use kernel_matrix_cells::shard;
use kernel_matrix_reports::Verdict;

use super::{say, selection::Selection};

/// Show the cells that a run would check
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    selection: Selection,
}

pub(crate) fn run(Args { selection }: Args) -> Result<Verdict> {
    let planned = selection.plan()?;
    say(&shard::outline(&planned.cells));
    say(&selection.pinned_arguments(&planned)?.join(" "));
    Ok(Verdict::AsExpected)
}
