//! A shard's place in its run, and how shards are joined again.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CellReport, Report, group};
use crate::{InputError, shard::Shard};

/// The `shard` of a report that holds a part of a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Part {
    pub number: Shard,
    /// A digest of the subject's sources and of all the run's cells, which its shards have in common.
    pub run: String,
    /// The number of cells in the whole run.
    pub total: usize,
    /// Where each of this report's cells stands among those.
    pub positions: Vec<usize>,
    /// The same for the cells that its `cover` lists as left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<usize>,
}

/// Shards joined into one run.
pub struct Joined {
    pub report: Report,
    /// Each input whose cells were taken, by its position, with the positions of those in `report`.
    pub taken: Vec<(usize, Vec<usize>)>,
}

/// Joins reports, each given with a name for messages or with the reason why it cannot be read.
///
/// The run is the one that most of the shards belong to. Whatever is missing from it, given twice
/// or not of it becomes one of the `shard_problems`.
pub fn join(inputs: Vec<(String, Result<Report, String>)>) -> Result<Joined, InputError> {
    let mut problems = Vec::new();
    let mut pieces = Vec::new();
    for (input, (name, report)) in inputs.into_iter().enumerate() {
        match report.and_then(|report| Ok((part(&report)?, report))) {
            Ok((part, report)) => pieces.push(Piece { input, name, part, report }),
            Err(why) => problems.push(format!("{name}: {why}")),
        }
    }
    let runs = group(pieces.iter().map(|piece| (piece.run(), piece)));
    let distinct = |all: &[&Piece]| BTreeSet::from_iter(all.iter().map(|p| p.index())).len();
    let Some((run, members)) = runs.iter().rev().max_by_key(|(_, all)| distinct(all)) else {
        return Err(InputError(format!("there is nothing to merge\n{}", problems.join("\n"))));
    };
    let (run, first) = (run.clone(), members[0]);
    let foreign = pieces.iter().filter(|piece| piece.run() != run);
    problems.extend(foreign.map(|piece| piece.foreign_to(first)));

    let (number, total) = (first.part.number, first.part.total);
    let mut report = Report::new(first.report.subject.clone(), Vec::new());
    (report.tool, report.folder) = (first.report.tool.clone(), first.report.folder.clone());
    report.cover = first.report.cover.clone();
    let mut copies: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for piece in pieces.into_iter().filter(|piece| piece.run() == run) {
        copies.entry(piece.index()).or_default().push(piece);
    }

    let (mut cells, mut notes, mut whole) = (Vec::new(), Vec::new(), true);
    let mut left_out = BTreeMap::new();
    for shard in number.all() {
        let copies = copies.remove(&shard.index()).unwrap_or_default();
        if copies.len() > 1 {
            let names: Vec<_> = copies.iter().map(|piece| piece.name.as_str()).collect();
            problems.push(format!("shard {shard} is repeated: {}", names.join(" and ")));
        }
        // A copy that passes must not hide one that fails.
        let worst = |piece: &Piece| piece.report.cells.iter().map(CellReport::outcome).min();
        let Some(Piece { input, part, report: own, .. }) = copies.into_iter().min_by_key(worst)
        else {
            problems.push(format!("shard {shard} is missing"));
            whole = false;
            continue;
        };
        cells.extend(part.positions.into_iter().zip(own.cells).map(|(at, cell)| (at, input, cell)));
        left_out
            .extend(part.left_out.into_iter().zip(own.cover.into_iter().flat_map(|c| c.left_out)));
        notes.extend(own.notes);
        report.deny.extend(own.deny);
        report.deny.dedup();
    }
    cells.sort_by_key(|(position, _, cell)| (*position, cell.outcome()));
    if let Some(cover) = &mut report.cover {
        // Several shards may take the same left-out cell in place of an unsupported one.
        cells.dedup_by_key(|(position, ..)| *position);
        cells.iter().for_each(|(position, ..)| _ = left_out.remove(position));
        cover.left_out = left_out.values().cloned().collect();
        cover.unchecked = if whole { left_out.len() } else { cover.unchecked };
    }
    let mut held: Vec<_> = cells.iter().map(|(at, ..)| *at).chain(left_out.into_keys()).collect();
    held.sort_unstable();
    if whole && !held.into_iter().eq(0..total) {
        problems.push(format!("the shards do not hold each of the run's {total} cells once"));
    }

    let taken = group(cells.iter().enumerate().map(|(at, (_, input, _))| (*input, at)));
    report.cells = cells.into_iter().map(|(.., cell)| cell).collect();
    report.notes =
        group(notes.into_iter().map(|note| (note, ()))).into_iter().map(|n| n.0).collect();
    report.shard_problems = problems;
    Ok(Joined { report: report.analysed(), taken })
}

fn part(report: &Report) -> Result<Part, String> {
    match &report.shard {
        None => Err("it is foreign: a whole run, and not a shard".to_owned()),
        Some(part) if part.positions.len() == report.cells.len() => Ok(part.clone()),
        Some(part) => Err(format!("it does not hold the cells of shard {}", part.number)),
    }
}

struct Piece {
    input: usize,
    name: String,
    part: Part,
    report: Report,
}

impl Piece {
    fn index(&self) -> usize {
        self.part.number.index()
    }

    /// What the shards of one run have in common.
    fn run(&self) -> (String, String, usize, usize) {
        (self.report.tool.clone(), self.part.run.clone(), self.part.total, self.part.number.count())
    }

    fn foreign_to(&self, other: &Self) -> String {
        let Self { name, part, report, .. } = self;
        let why = if part.number.count() != other.part.number.count() {
            format!("the run was split in {}", other.part.number.count())
        } else if report.tool != other.report.tool {
            format!("kernel-matrix {} wrote it, and not {}", report.tool, other.report.tool)
        } else if report.subject != other.report.subject {
            format!("it is of {}, and not of {}", report.subject, other.report.subject)
        } else {
            format!("its sources, flags or cells are not those of {}", other.name)
        };
        format!("{name}: shard {} is foreign: {why}", part.number)
    }
}
