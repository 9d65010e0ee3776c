//! Proposals for `[[case]]` tables, and which cells agree with one.

use kernel_matrix_cells::{
    KernelCase,
    results::{
        CaseResult, CaseStatus, CellReport,
        review::{Dissent, Pending},
    },
};
use kernel_matrix_numerics::{
    own::{self, Inputs},
    snapshot::Snapshot,
};

use super::{Finding, Snapshots, cases_folder, outputs_folder, read};
use crate::sys::files;

/// Outputs of a case that match no snapshot.
struct Candidate {
    cell: usize,
    /// The GPU's executor, or the architecture of the PTX.
    variant: String,
    text: String,
    outputs: Snapshot,
}

pub(super) fn findings(snapshots: &Snapshots<'_>, cells: &[CellReport]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for case in snapshots.subject.config.cases() {
        let candidates = candidates(snapshots, &case, cells);
        let file = cases_folder(&snapshots.subject.config).join(format!("{}.snap", case.name));
        if candidates.is_empty() {
            let mut all = cells.iter().flat_map(|cell| results(cell, &case));
            let passed = all.any(|result| result.status == CaseStatus::Pass);
            findings.extend(passed.then_some(Finding { file, proposal: None, cells: Vec::new() }));
            continue;
        }
        // The outputs that most cells agree with. Most are the very same, and are compared once.
        let mut distinct: Vec<(&Candidate, usize)> = Vec::new();
        for candidate in &candidates {
            match distinct.iter_mut().find(|(known, _)| known.text == candidate.text) {
                Some((_, count)) => *count += 1,
                None => distinct.push((candidate, 1)),
            }
        }
        let Ok(inputs) = Inputs::of(&case, &snapshots.subject.folder()) else { continue };
        let support = |(candidate, _): &&(&Candidate, usize)| -> usize {
            let agreeing = distinct
                .iter()
                .filter(|(other, _)| own::agree(&inputs, &candidate.outputs, &other.outputs));
            agreeing.map(|(_, count)| count).sum()
        };
        let proposal = distinct.iter().rev().max_by_key(support).map(|(best, _)| best.text.clone());
        let mut differing: Vec<_> = candidates.iter().map(|candidate| candidate.cell).collect();
        differing.dedup();
        findings.push(Finding { file, proposal, cells: differing });
    }
    findings
}

/// Sorts the cells that ran a case into those that would pass with `new`, and the others.
pub(super) fn poll(
    snapshots: &Snapshots<'_>,
    name: &str,
    new: &Snapshot,
    cells: &[CellReport],
    pending: &mut Pending,
) {
    let case = snapshots.subject.config.cases().into_iter().find(|case| case.name == name);
    let Some(case) = case else { return };
    let Ok(inputs) = Inputs::of(&case, &snapshots.subject.folder()) else { return };
    let candidates = candidates(snapshots, &case, cells);
    for (index, cell) in cells.iter().enumerate() {
        let own: Vec<_> = candidates.iter().filter(|candidate| candidate.cell == index).collect();
        let mut dissent =
            |variant: &str, how| pending.dissent.push((format!("{} on {variant}", cell.id), how));
        let mut agrees = !own.is_empty();
        for candidate in own.iter().filter(|c| !own::agree(&inputs, new, &c.outputs)) {
            dissent(&candidate.variant, Dissent::Differs(new.changes(&candidate.outputs)));
            agrees = false;
        }
        for result in results(cell, &case) {
            let executor = result.executor.to_string();
            let archs = result.device.as_deref().filter(|_| executor == "ptx");
            let has_outputs =
                |variant: &&str| own.iter().any(|candidate| candidate.variant == *variant);
            for variant in archs.unwrap_or(&executor).split(", ").filter(|v| !has_outputs(v)) {
                let reason = result.reason.as_deref().unwrap_or_default();
                match result.status {
                    CaseStatus::NotRun => continue,
                    CaseStatus::Fail
                        if archs.is_none() || reason.starts_with(&format!("{variant}:")) =>
                    {
                        dissent(variant, Dissent::Fails(reason.to_owned()));
                    }
                    CaseStatus::Fail => dissent(variant, Dissent::OtherOutcome),
                    CaseStatus::Pass => dissent(variant, Dissent::MatchesOld),
                }
                agrees = false;
            }
        }
        pending.agreeing.extend(agrees.then(|| cell.id.clone()));
    }
}

fn results<'c>(cell: &'c CellReport, case: &'c KernelCase) -> impl Iterator<Item = &'c CaseResult> {
    cell.numerics.iter().filter(|result| result.case == case.name)
}

fn candidates(
    snapshots: &Snapshots<'_>,
    case: &KernelCase,
    cells: &[CellReport],
) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    // Only a cell that reached its cases has cleared its folder of an earlier run's outputs.
    for (cell, report) in
        cells.iter().enumerate().filter(|(_, cell)| results(cell, case).count() > 0)
    {
        for (variant, folder) in files::entries(&outputs_folder(snapshots.out, &report.id)) {
            let Ok(Some(text)) = read(&folder.join(format!("{}.snap", case.name))) else {
                continue;
            };
            let outputs = Snapshot::parse(&text).into_iter();
            candidates.extend(outputs.map(|outputs| Candidate {
                cell,
                variant: variant.clone(),
                text: text.clone(),
                outputs,
            }));
        }
    }
    candidates
}
