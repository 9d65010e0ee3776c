//! `blame`: finds a failing cell, and builds the cells that the search for its cause asks for.

mod removed;

use std::collections::HashMap;

use kernel_matrix_cells::{
    Axis, Catalog, Cause, Cell, Factor, Gcc, Outcome, Stage, find_cause,
    results::{CellReport, Report, Status, TestStatus},
    vary_setuptools,
};

use crate::{
    session::{Candidate, Session},
    subject::Subject,
    sys::process,
    toolchain::setuptools_releases,
};

/// Checks `cells`, newest first, until one fails unexpectedly, and reports the cause of that.
///
/// The search ranges over all of `catalog`. `named` are the axes that the user gave values for.
pub fn blame(
    session: &Session<'_>,
    subject: &Subject,
    cells: &[Cell],
    catalog: &Catalog,
    named: &[Axis],
) -> Report {
    let cells: Vec<_> = cells.iter().map(|cell| (subject as &dyn Candidate, cell)).collect();
    let everything = |_| vec![Range { catalog: catalog.clone(), named: named.to_vec() }];
    blame_each(session, subject.name.clone(), &cells, &everything)
}

/// The releases that a search may try, and the axes that the user gave values for.
pub(crate) struct Range {
    pub(crate) catalog: Catalog,
    pub(crate) named: Vec<Axis>,
}

/// As [`blame`], for cells that each have a subject of their own. The `ranges` of the failing one,
/// which is given by its index, are searched in turn until one holds a cause.
pub(crate) fn blame_each(
    session: &Session<'_>,
    name: String,
    cells: &[(&dyn Candidate, &Cell)],
    ranges: &dyn Fn(usize) -> Vec<Range>,
) -> Report {
    let mut trials =
        Trials { session, suspects: Vec::new(), places: HashMap::new(), reports: Vec::new() };
    let found = cells.iter().enumerate().rev().find_map(|(index, &(subject, cell))| {
        let report = trials.check(subject, cell);
        if report.status != Status::Fail || !report.is_surprise() {
            return None;
        }
        let gcc = report.gcc.clone()?;
        Some((index, Cell { gcc: Gcc::Named(gcc), ..cell.clone() }, report.clone()))
    });
    let Some((index, failing, failure)) = found else {
        return Report::new(name, trials.reports);
    };

    trials.suspects = failure.errors().filter_map(|error| error.unit.clone()).take(1).collect();
    let mut check = |cell: &Cell| compare(trials.check(cells[index].0, cell), &failure);
    // Other releases of setuptools are quick to fetch, and most of what they break is in setup.
    let is_suspect = failure.stage == Some(Stage::Setup) || failing.setuptools.is_some();
    let by_setuptools = |check: &mut dyn FnMut(&Cell) -> Outcome| {
        let Some(used) = &failure.setuptools else { return Cause::default() };
        let catalog = setuptools_catalog(session, cells[index].0, &failing);
        vary_setuptools(
            &Cell { setuptools: Some(used.clone()), ..failing.clone() },
            &catalog,
            check,
        )
    };
    let mut cause = if is_suspect { by_setuptools(&mut check) } else { Cause::default() };
    let mut cleared = std::mem::take(&mut cause.cleared);
    for Range { catalog, named } in ranges(index) {
        if cause.axes.is_empty() {
            cause = find_cause(&failing, &catalog, &named, &mut check);
        }
    }
    if cause.axes.is_empty() && !is_suspect {
        Cause { axes: cause.axes, cleared, .. } = by_setuptools(&mut check);
    }
    cause.cleared.extend(cleared);
    // A search that was cut short would take the cells that it never built for no way out.
    if process::interrupted() {
        return Report::new(name, trials.reports);
    }
    if trials.reports.iter().any(|report| report.setuptools_named) {
        trials.reports.iter_mut().for_each(|report| report.setuptools_named = true);
    }
    let example = first_bad(&cause, &trials.reports, &failure);
    cause.cell.clone_from(&example.id);
    cause.test = failure.tests_at_fault().next().map(|test| test.name.clone());
    cause.removed = removed::declarations(session.store, &cause, example);
    Report::new(name, trials.reports).with_causes(vec![cause])
}

/// What `report` shows about `failure`. If that is of tests, the first of them alone decides.
fn compare(report: &CellReport, failure: &CellReport) -> Outcome {
    let test = failure.tests_at_fault().next();
    if let Some(here) = test.and_then(|test| report.test(&test.name)) {
        return match here.status {
            TestStatus::Fail => Outcome::SameFailure,
            TestStatus::Pass => Outcome::Pass,
            // Like a build that stops earlier, this hides the answer.
            TestStatus::Skipped | TestStatus::NotRun => Outcome::OtherFailure,
        };
    }
    match report.status {
        Status::Unsupported => Outcome::Unsupported,
        Status::Error => Outcome::Unchecked,
        _ if test.is_some() => Outcome::OtherFailure,
        Status::Pass => Outcome::Pass,
        Status::Fail if report.fails_like(failure) => Outcome::SameFailure,
        Status::Fail => Outcome::OtherFailure,
    }
}

/// The releases of setuptools that a subject's own pins leave open.
fn setuptools_catalog(session: &Session<'_>, subject: &dyn Candidate, cell: &Cell) -> Catalog {
    let mut catalog = Catalog::default();
    if !subject.takes_setuptools() {
        return catalog;
    }
    match setuptools_releases(session.store) {
        Ok(mut releases) => {
            releases.retain(|version| subject.subject().allows_setuptools(cell, version));
            catalog.offered.insert(Axis::Setuptools, releases);
        }
        Err(error) => session.store.notice(&format!("setuptools is not varied: {error:#}")),
    }
    catalog
}

/// The cell at the first bad release, whose errors are the break itself and nothing later.
fn first_bad<'a>(
    cause: &Cause,
    reports: &'a [CellReport],
    failure: &'a CellReport,
) -> &'a CellReport {
    let change = cause.axes.iter().find(|change| change.last_good.is_some());
    let at_boundary =
        |report: &&CellReport| match change.map(|change| (change.axis, &change.first_bad)) {
            Some((Factor::Axis(axis), version)) => {
                report.version(axis).is_some_and(|at| at.to_string() == *version)
            }
            _ => false,
        };
    let mut alike =
        reports.iter().filter(|report| compare(report, failure) == Outcome::SameFailure);
    alike.find(at_boundary).unwrap_or(failure)
}

/// The cells built so far. None is built twice.
struct Trials<'a> {
    session: &'a Session<'a>,
    /// Sources that are compiled first; a cell that fails on one goes no further.
    suspects: Vec<String>,
    /// By a cell, and what tells its subject from others on the same cell.
    places: HashMap<(Cell, Vec<String>), usize>,
    reports: Vec<CellReport>,
}

impl Trials<'_> {
    fn check(&mut self, subject: &dyn Candidate, cell: &Cell) -> &CellReport {
        let key = (cell.clone(), subject.tags());
        if !self.places.contains_key(&key) {
            let report = self.session.check_suspects_first(subject, cell, &self.suspects);
            // Two cells can come to the same once their gcc is chosen.
            let same = self.reports.iter().position(|earlier| earlier.id == report.id);
            self.places.insert(key.clone(), same.unwrap_or(self.reports.len()));
            if same.is_none() {
                self.reports.push(report);
            }
        }
        &self.reports[self.places[&key]]
    }
}
