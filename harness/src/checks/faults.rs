//! Where in the subject's own code a fault is.

use std::path::PathBuf;

use kernel_matrix_cells::results::{Diagnostic, Severity};

use crate::{
    cell::{Findings, Workspace},
    sys::files,
};

/// A file as a compiler or Python saw it, and a line.
pub(super) type Place = (String, u32);

/// Those of `places` that are the subject's own.
pub(super) fn own_places(workspace: &Workspace<'_>, places: &[Place]) -> Vec<(PathBuf, u32)> {
    let project = workspace.project();
    let all = places.iter().map(|(file, line)| (project.join(file), *line));
    // Python names code that has no file in angle brackets.
    all.filter(|(file, _)| workspace.paths.is_own(file) && !files::text(file).ends_with('>'))
        .collect()
}

/// The innermost and the outermost of the subject's own `places`, which are innermost first.
pub(super) fn describe(workspace: &Workspace<'_>, places: &[Place]) -> Option<String> {
    let name = |(file, line): &(PathBuf, u32)| format!("{}:{line}", workspace.paths.name(file));
    let own = own_places(workspace, places);
    let (inner, outer) = (name(own.first()?), name(own.last()?));
    Some(if inner == outer { inner } else { format!("{inner}, reached from {outer}") })
}

/// Makes `message` a diagnostic at the innermost of the subject's own `places`.
pub(super) fn diagnose(
    workspace: &Workspace<'_>,
    places: &[Place],
    message: &str,
    findings: &mut Findings,
) {
    let Some((file, line)) = own_places(workspace, places).into_iter().next() else { return };
    let mut diagnostic = Diagnostic::new(Severity::Error, message);
    workspace.paths.locate(&mut diagnostic, &file, Some(line));
    // Many cases or tests meet one fault, each at an address of its own.
    let same_line = |old: &Diagnostic| {
        (old.severity, &old.file, old.line) == (Severity::Error, &diagnostic.file, diagnostic.line)
    };
    if !findings.diagnostics().iter().any(same_line) {
        findings.diagnose(diagnostic);
    }
}
