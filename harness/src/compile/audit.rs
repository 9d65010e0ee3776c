//! Refuses a plan whose result would not be that of this cell and this subject.

use std::path::Path;

use super::plan::{Plan, Step};
use crate::{
    cell::{Findings, Workspace, external_paths::ExternalPaths},
    sys::{files::normalize, stop::Stop},
};

/// `leads_to_cells` tells whether a program outside the toolchains stands for one of theirs.
pub(crate) fn audit(
    workspace: &Workspace<'_>,
    plan: &Plan,
    leads_to_cells: &dyn Fn(&Path, &Step) -> bool,
    findings: &mut Findings,
) -> Result<(), Stop> {
    let parts = workspace.toolchain.labels();
    for step in plan.steps() {
        let is_cells = |file: &Path| {
            parts.iter().any(|(_, part)| normalize(file).starts_with(part))
                || leads_to_cells(file, step)
        };
        // A build that picks a compiler of the machine says nothing about the cell's.
        for program in step.command.compilers() {
            if !step.find(program).is_some_and(|file| is_cells(&file)) {
                return Err(Stop::Error(format!(
                    "the build runs `{program}`, and not this cell's compiler"
                )));
            }
        }
        let mut named = step.include_folders();
        named.extend(step.source.iter().map(|source| step.cwd.join(source)));
        ExternalPaths::new(workspace, findings).check_named(&named)?;
    }
    Ok(())
}
