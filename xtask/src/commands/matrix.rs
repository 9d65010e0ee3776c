use anyhow::Result;
use kernel_matrix_cells::shard::{self, Shard};
use kernel_matrix_reports::{Lint, Part, Report, Verdict};

use super::{
    publish,
    selection::{LIST_HELP, Selected, Selection},
};

/// Build a subject on many toolchains, check its numbers, and print what works
#[derive(clap::Args)]
#[command(after_help = format!("{LIST_HELP}\n\nExample:\n  kernel-matrix matrix my-extension --torch 2.5..2.8 --cuda 12.9"))]
pub(crate) struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Check only the I-th of N parts of the cells, for `merge` to join
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Count these warnings in the subject's own code as a breakage: `deprecated`
    #[arg(long, value_name = "WARNING", value_parser = |name: &str| serde_json::from_value::<Lint>(name.into()))]
    deny: Vec<Lint>,
}

pub(crate) fn run(Args { selection, shard, deny }: Args) -> Result<Verdict> {
    let mut report = selection.run(|selected| check(&selected, shard))?;
    report.deny = deny;
    publish(&report, &selection.out)
}

/// Checks the selected cells, or one shard of them.
fn check(selected: &Selected<'_>, shard: Option<Shard>) -> Result<Report> {
    let Selected { subject, session, cells, .. } = selected;
    let part = |number: Shard| -> Result<Part> {
        let positions = shard::split(cells, number.count()).swap_remove(number.index() - 1);
        let run = subject.digest(&shard::outline(cells))?;
        Ok(Part { number, run, total: cells.len(), positions })
    };
    let part = shard.map(part).transpose()?;
    let cells = match &part {
        Some(part) => part.positions.iter().map(|at| cells[*at].clone()).collect(),
        None => cells.to_vec(),
    };
    let mut report = Report::new(subject.name.clone(), session.check(subject, &cells));
    report.shard = part;
    Ok(report)
}
