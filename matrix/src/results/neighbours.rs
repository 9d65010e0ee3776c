//! The passing cells that are most like a failing one, found without going through them all.

use std::{
    cell::OnceCell,
    collections::{BTreeSet, HashMap},
};

use super::CellReport;
use crate::{Axis, Version};

/// Some axes, as a bit for each of [`Axis::ALL`].
type Mask = usize;
const MASKS: usize = 1 << Axis::ALL.len();

/// A cell's versions. Of those on masked axes, it tells only that there is one.
pub(super) type Line<'a> = [Option<Option<&'a Version>>; Axis::ALL.len()];

/// What the cells that differ on `axis` alone have in common.
pub(super) fn line(cell: &CellReport, axis: Axis) -> Line<'_> {
    masked(cell, mask(axis))
}

fn mask(axis: Axis) -> Mask {
    1 << axis as usize
}

fn masked(cell: &CellReport, hidden: Mask) -> Line<'_> {
    Axis::ALL.map(|axis| {
        let version = cell.version(axis)?;
        Some(if hidden & mask(axis) == 0 { Some(version) } else { None })
    })
}

pub(super) struct Passing<'a> {
    cells: Vec<&'a CellReport>,
    /// For each mask, made when it is first needed: the positions in `cells` along each line.
    lines: [OnceCell<HashMap<Line<'a>, Vec<usize>>>; MASKS],
    releases: [BTreeSet<&'a Version>; Axis::ALL.len()],
}

impl<'a> Passing<'a> {
    pub(super) fn of(cells: Vec<&'a CellReport>) -> Self {
        let releases = Axis::ALL.map(|axis| cells.iter().filter_map(|c| c.version(axis)).collect());
        Self { cells, lines: std::array::from_fn(|_| OnceCell::new()), releases }
    }

    /// The versions of `axis` that pass in any cell.
    pub(super) fn releases(&self, axis: Axis) -> &BTreeSet<&'a Version> {
        &self.releases[axis as usize]
    }

    /// The versions of `axis` that pass where everything else is as in `cell`.
    pub(super) fn along(&self, axis: Axis, cell: &'a CellReport) -> Vec<&'a Version> {
        let beside = self.beside(cell, mask(axis));
        beside.iter().filter_map(|at| self.cells[*at].version(axis)).collect()
    }

    /// The last of the passing cells with the same axes as `cell` that differ on the fewest.
    pub(super) fn nearest(&self, cell: &'a CellReport) -> Option<&'a CellReport> {
        let differing_on = |axes: u32| {
            let masks = (0..MASKS).filter(|mask| mask.count_ones() == axes);
            masks.filter_map(|mask| self.beside(cell, mask).last()).max()
        };
        (0..=MASKS.ilog2()).find_map(differing_on).map(|at| self.cells[*at])
    }

    fn beside(&self, cell: &'a CellReport, hidden: Mask) -> &[usize] {
        let lines = self.lines[hidden].get_or_init(|| {
            let mut lines: HashMap<_, Vec<_>> = HashMap::new();
            for (at, cell) in self.cells.iter().enumerate() {
                lines.entry(masked(cell, hidden)).or_default().push(at);
            }
            lines
        });
        lines.get(&masked(cell, hidden)).map_or(&[], Vec::as_slice)
    }
}
