use std::path::Path;

use anyhow::Result;
use kernel_matrix_cells::{
    Choice, Cover,
    results::{Part, Report, Sample, Status, Verdict},
    shard::{self, Shard},
};
use kernel_matrix_harness::review::Snapshots;

use super::{
    github::located,
    judgement::Judgement,
    output, publish,
    selection::{Covering, LIST_HELP, Selected, Selection},
};

/// Build a subject on many toolchains, check its numbers, and print what works
#[derive(clap::Args)]
#[command(after_help = format!("{LIST_HELP}\n\nExample:\n  kernel-matrix matrix my-extension --torch 2.5..2.8 --cuda 12.9"))]
pub(crate) struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    covering: Covering,
    /// Check only the I-th of N parts of the cells, for `merge` to join
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    judgement: Judgement,
}

pub(crate) fn run(Args { selection, covering, shard, judgement }: Args) -> Result<Verdict> {
    let judge = judgement.load(Some(&selection.out));
    output::remove_reports(&selection.out)?;
    let judge = judge?;
    let mut report = selection.run(|selected| {
        let cover = covering.named(selected.axes).unwrap_or_default();
        check(&selected, cover, shard, &selection.out)
    })?;
    judge.apply(&mut report);
    publish(&report, &selection.out)
}

/// Checks the selected cells that `cover` takes, or one shard of them.
fn check(
    selected: &Selected<'_>,
    cover: Cover,
    shard: Option<Shard>,
    out: &Path,
) -> Result<Report> {
    let Selected { subject, session, cells, .. } = selected;
    let (choice, is_sample) = (Choice::new(cells, cover), cover != Cover::All);
    let outline = || shard::outline(cells) + if is_sample { "pairwise" } else { "" };
    let run = shard.map(|_| subject.digest(&outline())).transpose()?;
    let (own, listed) = choice.share(shard.unwrap_or(Shard::WHOLE));

    let check = |cells: &[_]| session.check(subject, cells);
    let results = choice.check(&own, check, |cell| cell.status == Status::Unsupported);
    let left_out: Vec<_> = listed.iter().copied().filter(|at| !results.contains_key(at)).collect();
    let (positions, mut results): (Vec<_>, Vec<_>) = results.into_iter().unzip();
    let sample = is_sample.then(|| Sample::new(cells, &choice, &positions, &left_out));

    let notes = Snapshots::new(subject, out).settle(&mut results)?;
    let report = Report::new(subject.name.clone(), results).with_cover(sample);
    let mut report = located(report, subject);
    report.notes = notes;
    let part = |(number, run)| Part { number, run, total: cells.len(), positions, left_out };
    report.shard = shard.zip(run).map(part);
    Ok(report)
}
