//! The causes that a run's own cells show, without building any more.

use std::collections::{BTreeMap, BTreeSet};

use kernel_matrix_cells::{Axis, Cause, Change, Coordinates, Factor, Span, Version};

use crate::{CellReport, Diagnostic, Severity, Status};

impl CellReport {
    pub fn errors(&self) -> impl Iterator<Item = &Diagnostic> {
        self.diagnostics.iter().filter(|diagnostic| diagnostic.severity == Severity::Error)
    }

    /// Whether two cells fail for what looks like one reason, though compilers word it differently.
    pub fn fails_like(&self, other: &Self) -> bool {
        let same_error = |a: &Diagnostic, b: &Diagnostic| {
            // Lines of a toolchain's header move from release to release.
            let same_line = a.line == b.line || a.own_file().is_none();
            (a.file.is_some() && a.file == b.file && same_line) || wording(a) == wording(b)
        };
        let both_failed = self.status == Status::Fail && other.status == Status::Fail;
        let no_errors = self.errors().chain(other.errors()).next().is_none();
        both_failed
            && self.stage == other.stage
            && (no_errors || self.errors().any(|a| other.errors().any(|b| same_error(a, b))))
    }
}

/// A message without what depends on the C++ library's ABI: a symbol's arguments.
fn wording(diagnostic: &Diagnostic) -> &str {
    match diagnostic.message.contains("undefined symbol") {
        true => diagnostic.message.split(['(', '[']).next().unwrap_or_default(),
        false => &diagnostic.message,
    }
}

/// The failed cells, in groups that fail alike.
pub fn failure_groups(cells: &[CellReport]) -> Vec<Vec<&CellReport>> {
    let mut groups: Vec<Vec<&CellReport>> = Vec::new();
    for cell in cells.iter().filter(|cell| cell.status == Status::Fail) {
        match groups.iter_mut().find(|group| group[0].fails_like(cell)) {
            Some(group) => group.push(cell),
            None => groups.push(vec![cell]),
        }
    }
    groups
}

pub(crate) fn causes(cells: &[CellReport]) -> Vec<Cause> {
    let passing = cells.iter().filter(|cell| cell.status == Status::Pass);
    let passing: Vec<_> = passing.map(CellReport::coordinates).collect();
    failure_groups(cells).iter().map(|group| cause(group, &passing)).collect()
}

fn cause(group: &[&CellReport], passing: &[Coordinates]) -> Cause {
    let failing: Vec<_> = group.iter().map(|cell| cell.coordinates()).collect();
    let mut axes: Vec<_> = Axis::ALL.iter().filter_map(|a| change(*a, &failing, passing)).collect();
    let mut confounded = false;
    if axes.is_empty() {
        axes = nearest_difference(&failing[0], passing);
        confounded = !axes.is_empty();
    }
    // An axis is cleared by two failing cells that differ on it, and agree on those at fault.
    let at_fault = |axis: &Axis| axes.iter().any(|change| change.axis == Factor::Axis(*axis));
    let span = |axis: Axis| {
        let mut lines: BTreeMap<Vec<_>, BTreeSet<&Version>> = BTreeMap::new();
        for at in &failing {
            let key = at.iter().filter(|(axis, _)| at_fault(axis)).collect();
            lines.entry(key).or_default().extend(at.get(&axis));
        }
        let widest = lines.into_values().max_by_key(BTreeSet::len).filter(|line| line.len() > 1)?;
        let (from, to) = (widest.first()?.to_string(), widest.last()?.to_string());
        Some(Span { axis: Factor::Axis(axis), from, to })
    };
    let cleared = Axis::ALL.into_iter().filter(|axis| !at_fault(axis)).filter_map(span).collect();
    Cause { axes, confounded, cleared, cell: group[0].id.clone(), removed: Vec::new() }
}

/// What cells that differ on `axis` alone show, if some of them pass and some fail.
fn change(axis: Axis, failing: &[Coordinates], passing: &[Coordinates]) -> Option<Change> {
    let mut lines: BTreeMap<Coordinates, [BTreeSet<Version>; 2]> = BTreeMap::new();
    for (kind, cells) in [failing, passing].into_iter().enumerate() {
        for mut rest in cells.iter().cloned() {
            if let Some(version) = rest.remove(&axis) {
                lines.entry(rest).or_default()[kind].insert(version);
            }
        }
    }
    let mixed = || lines.values().filter(|[bad, good]| !bad.is_empty() && !good.is_empty());
    let first_bad = mixed().filter_map(|[bad, _]| bad.first()).min()?;
    let last_bad = mixed().filter_map(|[bad, _]| bad.last()).max()?;
    let good = || mixed().flat_map(|[_, good]| good);
    Some(Change {
        axis: Factor::Axis(axis),
        last_good: good().filter(|v| *v < first_bad).max().map(ToString::to_string),
        first_bad: first_bad.to_string(),
        last_bad: last_bad.to_string(),
        fixed_in: good().filter(|v| *v > last_bad).min().map(ToString::to_string),
        undecided: Vec::new(),
    })
}

/// The axes on which `failing` differs from the passing cell of its back end that is most like it.
fn nearest_difference(failing: &Coordinates, passing: &[Coordinates]) -> Vec<Change> {
    let difference = |good: &Coordinates| {
        let differing = failing.iter().filter(|(axis, bad)| good[axis] != **bad);
        let change = |(axis, bad): (&Axis, &Version)| Change {
            axis: Factor::Axis(*axis),
            last_good: (good[axis] < *bad).then(|| good[axis].to_string()),
            first_bad: bad.to_string(),
            last_bad: bad.to_string(),
            fixed_in: (good[axis] > *bad).then(|| good[axis].to_string()),
            undecided: Vec::new(),
        };
        differing.map(change).collect::<Vec<_>>()
    };
    let comparable = passing.iter().rev().filter(|good| good.keys().eq(failing.keys()));
    comparable.map(difference).min_by_key(Vec::len).unwrap_or_default()
}
