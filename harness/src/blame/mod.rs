//! `blame`: finds a failing cell, and builds the cells that the search for its cause asks for.

mod removed;

use std::collections::HashMap;

use kernel_matrix_cells::{Axis, Catalog, Cause, Cell, Factor, Gcc, Outcome, find_cause};
use kernel_matrix_reports::{CellReport, Report, Status};

use crate::{Session, Subject};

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
    let mut trials = Trials {
        session,
        subject,
        suspects: Vec::new(),
        places: HashMap::new(),
        reports: Vec::new(),
    };
    let found = cells.iter().rev().find_map(|cell| {
        let report = trials.check(cell);
        let gcc =
            report.gcc.clone().filter(|_| report.status == Status::Fail && report.is_surprise())?;
        Some((Cell { gcc: Gcc::Named(gcc), ..cell.clone() }, report.clone()))
    });
    let Some((failing, failure)) = found else {
        return Report::new(subject.name.clone(), trials.reports);
    };

    trials.suspects = failure.errors().filter_map(|error| error.unit.clone()).take(1).collect();
    let mut cause = find_cause(&failing, catalog, named, &mut |cell| match trials.check(cell) {
        report if report.fails_like(&failure) => Outcome::SameFailure,
        report => match report.status {
            Status::Pass => Outcome::Pass,
            Status::Fail => Outcome::OtherFailure,
            Status::Unsupported => Outcome::Unsupported,
            Status::Error => Outcome::Unchecked,
        },
    });
    let example = first_bad(&cause, &trials.reports, &failure);
    cause.cell.clone_from(&example.id);
    cause.removed = removed::declarations(session.store, &cause, example);
    Report::new(subject.name.clone(), trials.reports).with_causes(vec![cause])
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
    reports.iter().filter(|report| report.fails_like(failure)).find(at_boundary).unwrap_or(failure)
}

/// The cells built so far. None is built twice.
struct Trials<'a> {
    session: &'a Session<'a>,
    subject: &'a Subject,
    /// Sources that are compiled first; a cell that fails on one goes no further.
    suspects: Vec<String>,
    places: HashMap<Cell, usize>,
    reports: Vec<CellReport>,
}

impl Trials<'_> {
    fn check(&mut self, cell: &Cell) -> &CellReport {
        if !self.places.contains_key(cell) {
            let report = self.session.check_suspects_first(self.subject, cell, &self.suspects);
            // Two cells can come to the same once their gcc is chosen.
            let same = self.reports.iter().position(|earlier| earlier.id == report.id);
            self.places.insert(cell.clone(), same.unwrap_or(self.reports.len()));
            self.reports.extend(same.is_none().then_some(report));
        }
        &self.reports[self.places[cell]]
    }
}
