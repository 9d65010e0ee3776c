//! Tells a requirement that a recipe lacks from a package that only this build lacks.

use kernel_matrix_cells::Stage;
use kernel_matrix_reports::{CellReport, Diagnostic, Severity};

use crate::{
    stages::{Stop, gaps},
    toolchain::{Packaged, cuda_parts},
};

/// The verdict on a recipe's build, given what its stages came to.
pub(crate) fn judge(
    packaged: &Packaged,
    outcome: Result<(), Stop>,
    report: &mut CellReport,
) -> Result<(), Stop> {
    // The setup stage leaves a reason when it could follow only a part of the script.
    match (outcome, report.reason.take()) {
        (Ok(()), Some(gap)) => {
            report.stage = Some(Stage::Setup);
            Err(Stop::Error(format!("what was seen builds, but {gap}")))
        }
        (Err(Stop::Fail(reason)), gap) => {
            report.notes.extend(gap);
            Err(with_missing_files(packaged, reason, report))
        }
        (outcome, _) => outcome,
    }
}

/// The verdict on a build that failed for `reason`, once its missing files are accounted for.
fn with_missing_files(packaged: &Packaged, reason: String, report: &mut CellReport) -> Stop {
    let output = &packaged.output;
    let (mut unlisted, mut doubts, mut certain) = (Vec::new(), Vec::new(), false);
    for error in report.errors() {
        let Some(name) = gaps::missing_file(error) else {
            certain = true;
            continue;
        };
        let listed = |package| {
            cuda_parts::lists(&output.host, package) || cuda_parts::lists(&output.build, package)
        };
        match cuda_parts::package_of(name) {
            Some(package) if !listed(package) => {
                unlisted.push(format!("`{name}` is in {package}, which `host` does not list"))
            }
            // PyTorch itself depends on some of these, such as NCCL.
            _ if gaps::missing_part(error).is_some() => {
                doubts.push(format!("`{name}` is in a CUDA library that is not carried here"))
            }
            _ if packaged.left_out.is_empty() => certain = true,
            _ => doubts.push(format!(
                "`{name}` may be in {}, which was left out",
                packaged.left_out.join(" or ")
            )),
        }
    }
    unlisted.sort();
    unlisted.dedup();
    // A missing header is fatal, so the errors beside it are those of other sources, and stand.
    match (unlisted.is_empty(), doubts.first()) {
        (true, Some(doubt)) if !certain => {
            report.diagnostics.retain(|diagnostic| diagnostic.severity != Severity::Error);
            Stop::Error(format!("{reason}, but {doubt}"))
        }
        (true, _) => Stop::Fail(reason),
        (false, _) => {
            report
                .diagnostics
                .extend(unlisted.iter().map(|text| Diagnostic::new(Severity::Error, text)));
            Stop::Fail(format!("{reason}: {}", unlisted.join("; ")))
        }
    }
}
