use std::path::Path;

use anyhow::Result;
use kernel_matrix_cells::shard::{self, Shard};
use kernel_matrix_harness::review::Snapshots;
use kernel_matrix_reports::{Part, Report, Verdict};

use super::{
    github::located,
    judgement::Judgement,
    output, publish,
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
    #[command(flatten)]
    judgement: Judgement,
}

pub(crate) fn run(Args { selection, shard, judgement }: Args) -> Result<Verdict> {
    let judge = judgement.load(Some(&selection.out));
    output::remove_reports(&selection.out)?;
    let judge = judge?;
    let mut report = selection.run(|selected| check(&selected, shard, &selection.out))?;
    judge.apply(&mut report);
    publish(&report, &selection.out)
}

/// Checks the selected cells, or one shard of them.
fn check(selected: &Selected<'_>, shard: Option<Shard>, out: &Path) -> Result<Report> {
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
    let mut cells = session.check(subject, &cells);
    let notes = Snapshots::new(subject, out).settle(&mut cells)?;
    let mut report = located(Report::new(subject.name.clone(), cells), subject);
    report.notes = notes;
    report.shard = part;
    Ok(report)
}
