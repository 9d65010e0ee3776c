//! Tells a requirement that a recipe lacks from a package that only this build lacks.

use kernel_matrix_cells::results::{Diagnostic, Severity};

use crate::{
    cell::Findings,
    sys::{failure_classifier, stop::Stop},
    toolchain::conda_build::{CondaBuildEnv, cuda_parts},
};

/// The verdict on a build that failed for `reason`, once its missing files are accounted for.
pub(super) fn with_missing_files(
    conda: &CondaBuildEnv,
    reason: String,
    findings: &mut Findings,
) -> Stop {
    let output = &conda.output;
    let (mut unlisted, mut doubts, mut certain) = (Vec::new(), Vec::new(), false);
    for error in findings.diagnostics().iter().filter(|found| found.severity == Severity::Error) {
        let Some(name) = failure_classifier::missing_file(error) else {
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
            _ if failure_classifier::missing_part(error).is_some() => {
                doubts.push(format!("`{name}` is in a CUDA library that is not carried here"))
            }
            _ if conda.left_out.is_empty() => certain = true,
            _ => doubts.push(format!(
                "`{name}` may be in {}, which was left out",
                conda.left_out.join(" or ")
            )),
        }
    }
    unlisted.sort();
    unlisted.dedup();
    // A missing header is fatal, so the errors beside it are those of other sources, and stand.
    match (unlisted.is_empty(), doubts.first()) {
        (true, Some(doubt)) if !certain => {
            findings.retain_diagnostics(|diagnostic| diagnostic.severity != Severity::Error);
            Stop::Error(format!("{reason}, but {doubt}"))
        }
        (true, _) => Stop::Fail(reason),
        (false, _) => {
            for text in &unlisted {
                findings.diagnose(Diagnostic::new(Severity::Error, text));
            }
            Stop::Fail(format!("{reason}: {}", unlisted.join("; ")))
        }
    }
}
