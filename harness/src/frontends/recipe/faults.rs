//! Tells what a recipe lacks from what only this build of it lacks.

use std::path::Path;

use kernel_matrix_cells::results::{Diagnostic, Severity};
use lazy_regex::{regex_captures, regex_is_match};

use super::script;
use crate::{
    cell::Findings,
    compile::Builder,
    frontends::binaries,
    sys::{failure_classifier, stop::Stop},
    toolchain::conda_build::{CondaBuildEnv, cuda_parts},
};

/// The verdict on a script that stopped for a reason of its own, and not at a compile or a link.
pub(super) fn of_script(builder: &Builder<'_>, stop: Stop, findings: &mut Findings) -> Stop {
    let reason = match (&stop, findings.stopped_at) {
        (Stop::Fail(reason), None) => reason,
        (Stop::Error(reason), None) => {
            let fault =
                unlisted(reason, findings).or_else(|| unloadable(builder, reason, findings));
            return fault.unwrap_or(stop);
        }
        _ => return stop,
    };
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
    if let Some(note) = findings.notes.iter_mut().find(|note| note.contains("--setuptools 80")) {
        *note = note.replace("--setuptools 80", "`setuptools <82` in `host`");
    }
    if reason.contains("unbound variable") {
        findings.retain_diagnostics(|diagnostic| diagnostic.severity != Severity::Error);
        return Stop::Error(format!("{reason}; CI may set that variable; --env does so here"));
    }
    stop
}

/// A plain project may count on its user's machine for a module, a library or a build tool. A recipe
/// has only its requirements.
fn unlisted(reason: &str, findings: &mut Findings) -> Option<Stop> {
    let (_, what, complaint, advice) = regex_captures!(
        r"(?s)^(.*?) cannot run here: (.*); (name its package with --requires|name a PyTorch|a full toolkit has|if conda-forge has).*",
        reason
    )?;
    let program = regex_captures!(r"--package (\S+)$", reason).map(|(_, name)| name);
    let is_program =
        regex_is_match!(r": (command )?not found|No such file or directory", complaint);
    if advice.starts_with("if") && is_program && !program.is_some_and(script::is_build_tool) {
        return None;
    }
    let complaint = format!("{complaint}; no requirement supplies that");
    findings.diagnose(Diagnostic::new(Severity::Error, &complaint));
    Some(Stop::Fail(format!("{what} stopped with {complaint}")))
}

/// A program that misses a library is the machine's fault, unless the script has just linked it.
fn unloadable(builder: &Builder<'_>, reason: &str, findings: &mut Findings) -> Option<Stop> {
    let (complaint, program) = regex_captures!(
        r"(\S+): error while loading shared libraries: \S+: cannot open shared object file: No such.*",
        reason
    )?;
    let name = Path::new(program).file_name();
    binaries::linked(builder, &[]).iter().find(|file| file.file_name() == name)?;
    findings.diagnose(Diagnostic::new(Severity::Error, complaint));
    Some(Stop::Fail(reason.to_owned()))
}

/// The verdict on a build that failed for `reason`, once its missing files are accounted for.
pub(super) fn with_missing_files(
    conda: &CondaBuildEnv,
    reason: String,
    findings: &mut Findings,
) -> Stop {
    let has = |package| conda.steps.iter().any(|step| step.host.package(package).is_some());
    let has_pytorch = conda.steps.iter().any(|step| step.host.has_pytorch());
    let (mut unlisted, mut doubt, mut is_certain) = (Vec::new(), None, false);
    for error in findings.diagnostics().iter().filter(|found| found.severity == Severity::Error) {
        let name = failure_classifier::missing_file(error).unwrap_or_default();
        let spared = ["nccl", "cudnn", "magma"].into_iter().find(|stem| name.contains(stem));
        match (cuda_parts::package_of(name), spared) {
            (Some(package), _) if !has(package) => {
                unlisted.push(format!("`{name}` is in {package}, which `host` does not list"))
            }
            (_, Some(package)) if has_pytorch && !has(package) => {
                doubt = Some(format!(
                    "PyTorch's own dependencies may have `{name}`; --package {package} adds it"
                ))
            }
            _ => is_certain = true,
        }
    }
    unlisted.sort();
    unlisted.dedup();
    // A missing header is fatal, so the errors beside it are those of other sources, and stand.
    if !unlisted.is_empty() {
        for text in &unlisted {
            findings.diagnose(Diagnostic::new(Severity::Error, text));
        }
        return Stop::Fail(format!("{reason}: {}", unlisted.join("; ")));
    }
    let (Some(doubt), false) = (doubt, is_certain) else { return Stop::Fail(reason) };
    findings.retain_diagnostics(|diagnostic| diagnostic.severity != Severity::Error);
    Stop::Error(format!("{reason}, but {doubt}"))
}
