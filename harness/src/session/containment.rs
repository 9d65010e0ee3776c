//! What a cell's report says of the limits on its subject's code.

use kernel_matrix_cells::{Stage, results::Severity};

use super::progress::Progress;
use crate::{
    cell::Workspace,
    sys::{sandbox, stop::Stop},
};

const ADVICE: &str = "--sandbox lets a build write only in its own folder, and hides your home; \
                      move what it needs into the subject, or run without --sandbox";

/// The note for a build that should have had no network, and had it.
pub(super) fn note(workspace: &Workspace<'_>) -> Option<String> {
    if workspace.subject.config.build.network || sandbox::can_refuse_connections() {
        return None;
    }
    Some(sandbox::NO_NETWORK_RULES.to_owned())
}

/// A build that stopped at a file which `--sandbox` refused has not failed.
pub(super) fn explain(workspace: &Workspace<'_>, stop: Stop, progress: &mut Progress) -> Stop {
    let (Stop::Fail(reason) | Stop::Error(reason), true) = (&stop, workspace.is_sandboxed) else {
        return stop;
    };
    let findings = &mut progress.findings;
    let errors = findings.diagnostics().iter().filter(|found| found.severity == Severity::Error);
    let mut evidence: Vec<_> = errors.map(|error| error.message.as_str()).collect();
    // A compiler says why it stops. A script may do so in its own words, well after the refusal.
    if !matches!(progress.stage, Some(Stage::Compile | Stage::Link)) {
        evidence.push(findings.log());
    }
    let reason = match evidence.into_iter().find_map(sandbox::refused_file) {
        _ if sandbox::refused_file(reason).is_some() => format!("{reason}; {ADVICE}"),
        Some(line) => {
            format!("{reason}, after `{}`; {ADVICE}", workspace.paths.shorten(line.trim()))
        }
        None => return stop,
    };
    findings.retain_diagnostics(|found| found.severity != Severity::Error);
    Stop::Error(reason)
}
