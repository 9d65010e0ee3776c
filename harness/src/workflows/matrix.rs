//! `matrix`: checks the selected cells, or one shard of them.

use std::{num::NonZero, path::Path};

use anyhow::{Result, ensure};
use kernel_matrix_cells::{
    Cell, Choice, Cover,
    results::{Part, Report, Sample, Status},
    shard::{self, Shard},
};

use super::review::Snapshots;
use crate::{session::Session, subject::Subject};

const CELLS_A_SHARD: usize = 8;
pub const MOST_GITHUB_JOBS: usize = 256;

/// Checks those of `cells` that `cover` takes, or one shard of them. `out` is the run's folder.
pub fn check(
    session: &Session<'_>,
    subject: &Subject,
    cells: &[Cell],
    cover: Cover,
    shard: Option<Shard>,
    out: &Path,
) -> Result<Report> {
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
    let mut report = Report::new(subject.name.clone(), results).with_cover(sample);
    report.notes = notes;
    let part = |(number, run)| Part { number, run, total: cells.len(), positions, left_out };
    report.shard = shard.zip(run).map(part);
    Ok(report)
}

/// How many shards to split `cells` into: at most one for each cell to build.
pub fn shard_count(cells: &[Cell], requested: Option<NonZero<usize>>) -> Result<usize> {
    let to_build = cells.iter().filter(|cell| shard::needs_building(cell)).count();
    ensure!(to_build > 0, "nothing was selected: upstream has none of these combinations");
    let usual = to_build.div_ceil(CELLS_A_SHARD).min(MOST_GITHUB_JOBS);
    Ok(Shard::new(1, requested.map_or(usual, NonZero::get).min(to_build))?.count())
}
