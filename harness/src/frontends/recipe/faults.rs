//! Tells what a recipe lacks from what only this build of it lacks.

use kernel_matrix_cells::results::{Diagnostic, Severity};
use lazy_regex::regex_is_match;

use crate::{
    cell::Findings,
    sys::{failure_classifier, sandbox, stop::Stop},
    toolchain::conda_build::{CondaBuildEnv, cuda_parts},
};

/// The verdict on a script that stopped for a reason of its own, and not at a compile or a link.
pub(super) fn of_script(conda: &CondaBuildEnv, stop: Stop, findings: &mut Findings) -> Stop {
    let (Stop::Fail(reason), None) = (&stop, findings.stopped_at) else { return stop };
    if reason.contains("IndexError") && findings.log().contains("in _get_cuda_arch_flags") {
        let cause = "TORCH_CUDA_ARCH_LIST is not set, and CI has no GPU to take it from";
        let found = findings.diagnostics().to_vec();
        findings.retain_diagnostics(|_| false);
        for mut diagnostic in found {
            if diagnostic.message.starts_with("IndexError") {
                diagnostic.message += &format!("; {cause}");
            }
            findings.diagnose(diagnostic);
        }
        return Stop::Fail(format!("{reason}; {cause}"));
    }
    if reason.contains("--setuptools 80") {
        return Stop::Fail(reason.replace("--setuptools 80", "`setuptools <82` in `host`"));
    }
    let left_out = [&conda.left_out[..], &conda.tools_left_out].concat().join(" or ");
    let misses_something =
        regex_is_match!(r"(?i)not found|No such file|No module|(not|n't) find", reason);
    let doubt = if reason.contains("unbound variable") {
        "CI may set that variable; --env does so here".to_owned()
    } else if sandbox::refused_file(reason).is_some() {
        "the binaries that the prefixes came with are read-only here".to_owned()
    } else if misses_something && !left_out.is_empty() {
        format!("it may need {left_out}, which was left out")
    } else {
        return stop;
    };
    findings.retain_diagnostics(|diagnostic| diagnostic.severity != Severity::Error);
    Stop::Error(format!("{reason}; {doubt}"))
}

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
