//! What a bundle lists, what running it gives, and how that joins a report.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{
    CaseResult, CaseStatus, CellReport, Coverage, DeviceBuild, Report, Status, Verdict, group,
    json::read_versioned,
};
use crate::{InputError, Stage, Version};

const FORMAT: u64 = 1;

/// A bundle's `bundle.json`, and with the results filled in, its `results.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bundle {
    bundle_format: u64,
    pub cells: Vec<BundleCell>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BundleCell {
    pub id: String,
    #[serde(default)]
    pub cuda: Option<Version>,
    pub build: DeviceBuild,
    /// Whether `build` is for the subject's `[[case]]` tables, and not the built-in cases.
    #[serde(default)]
    pub own_cases: bool,
    #[serde(default)]
    pub numerics: Vec<CaseResult>,
    /// Why the cell could not be checked although its kind of GPU was there.
    #[serde(default)]
    pub error: Option<String>,
}

impl BundleCell {
    /// A line for each case that failed.
    pub fn failures(&self) -> impl Iterator<Item = String> {
        let failed = self.numerics.iter().filter(|case| case.status == CaseStatus::Fail);
        failed.map(|c| format!("{} {}: {}", c.kernel, c.case, c.reason.as_deref().unwrap_or("")))
    }
}

impl Bundle {
    /// The cells of `report` that have device code to run.
    pub fn of(report: &Report) -> Self {
        let entry = |(cell, own_cases): (&CellReport, bool)| {
            let (id, build) = (cell.id.clone(), build_of(cell, own_cases)?.clone());
            Some(BundleCell {
                id,
                cuda: cell.cuda.clone(),
                build,
                own_cases,
                numerics: Vec::new(),
                error: None,
            })
        };
        let both = report.cells.iter().flat_map(|cell| [(cell, false), (cell, true)]);
        Self { bundle_format: FORMAT, cells: both.filter_map(entry).collect() }
    }

    pub fn parse(text: &str) -> Result<Self, InputError> {
        read_versioned(text, "bundle_format", FORMAT)
    }

    pub fn verdict(&self) -> Verdict {
        let has = |status| self.cells.iter().flat_map(|c| &c.numerics).any(|c| c.status == status);
        if has(CaseStatus::Fail) {
            Verdict::Broken
        } else if !has(CaseStatus::Pass) || self.cells.iter().any(|cell| cell.error.is_some()) {
            Verdict::Incomplete
        } else {
            Verdict::AsExpected
        }
    }
}

impl Report {
    /// Folds in a bundle's results, which must be those of this report's very binaries.
    ///
    /// A case that ran replaces one that did not, and a failure is never replaced.
    pub fn merged(mut self, results: &Bundle) -> Result<Self, InputError> {
        if results.cells.iter().all(|cell| cell.numerics.is_empty() && cell.error.is_none()) {
            return Err(InputError::new("it holds no results; run the bundle to get them"));
        }
        let by_id = group(self.cells.iter().enumerate().map(|(at, cell)| (cell.id.clone(), at)));
        let by_id: HashMap<_, _> = by_id.into_iter().collect();
        for ran in &results.cells {
            let same_build =
                |at: &&usize| build_of(&self.cells[**at], ran.own_cases) == Some(&ran.build);
            let Some(at) = by_id.get(&ran.id).into_iter().flatten().find(same_build) else {
                return Err(InputError(format!(
                    "its results for {} come from other binaries or snapshots than this report's",
                    ran.id
                )));
            };
            merge_cell(&mut self.cells[*at], ran)?;
        }
        Ok(self.analysed())
    }
}

fn build_of(cell: &CellReport, own_cases: bool) -> Option<&DeviceBuild> {
    if own_cases { &cell.case_build } else { &cell.device_build }.as_ref()
}

fn merge_cell(cell: &mut CellReport, ran: &BundleCell) -> Result<(), InputError> {
    let before = (cell.status, cell.stage);
    for new in &ran.numerics {
        let same = |old: &&mut CaseResult| {
            (&old.kernel, &old.case, old.executor) == (&new.kernel, &new.case, new.executor)
        };
        let Some(old) = cell.numerics.iter_mut().find(same) else {
            return Err(InputError(format!("{} has no case {} {}", ran.id, new.kernel, new.case)));
        };
        if old.status != CaseStatus::Fail && new.status != CaseStatus::NotRun {
            *old = new.clone();
        }
    }
    if cell.status == Status::Pass
        && let Some(error) = &ran.error
    {
        (cell.status, cell.stage) = (Status::Error, Some(Stage::Numerics));
        cell.reason = Some(error.clone());
    }
    if cell.numerics.iter().all(|case| case.status != CaseStatus::NotRun) {
        cell.stages.insert(Stage::Numerics, Coverage::Full);
    }
    cell.settle_numerics();
    if (cell.status, cell.stage) != before {
        // The expectation was matched against the earlier outcome, and must not excuse this one.
        cell.expected_failure = None;
    }
    Ok(())
}
