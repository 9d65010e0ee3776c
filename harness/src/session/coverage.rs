//! What a build that succeeded has really checked.

use kernel_matrix_cells::Axis;

use super::dead_ends;
use crate::{
    cell::{Findings, Workspace},
    compile::{Builder, Record, Scope, reject_foreign_code, reject_foreign_link},
    frontends::Built,
    sys::{elf, stop::Stop},
};

/// A build that compiled nothing, or nothing for the cell's GPU, is never a pass.
pub(super) fn require_code(
    builder: &Builder<'_>,
    built: &Built,
    findings: &Findings,
) -> Result<(), Stop> {
    let (workspace, records) = (builder.workspace, builder.records());
    for binary in &built.binaries {
        reject_foreign_code(workspace, binary)?;
        if !records.iter().any(|record| record.command.links()) {
            reject_foreign_link(workspace, binary)?;
        }
    }
    if !records.iter().any(|record| record.succeeded() && record.command.source().is_some()) {
        let mut why = "the build compiled nothing: it builds no extension".to_owned();
        why.extend(workspace.subject.advice(None).map(|advice| format!("; {advice}")));
        return Err(dead_ends::with_hints(workspace, &why, findings));
    }
    match &workspace.toolchain.gpu {
        // A compilation database gets a GPU cell only if it reads that toolkit's headers.
        _ if built.no_links.is_some() => Ok(()),
        Some(gpu) if !has_gpu_code(&records, built) => Err(only_cpu(workspace, gpu.axis, findings)),
        _ => Ok(()),
    }
}

/// Nor is one that stopped for want of what was left out, before it came to any GPU code.
pub(super) fn require_gpu_command(builder: &Builder<'_>, findings: &Findings) -> Result<(), Stop> {
    let has_one = builder.records().iter().any(|record| record.command.uses_gpu());
    match &builder.workspace.toolchain.gpu {
        Some(gpu) if !has_one => Err(only_cpu(builder.workspace, gpu.axis, findings)),
        _ => Ok(()),
    }
}

/// A build may have given up on its GPU code and made a CPU extension, and then its binaries tell.
fn has_gpu_code(records: &[Record], built: &Built) -> bool {
    let on_gpu: Vec<_> = records.iter().filter(|record| record.command.uses_gpu()).collect();
    if on_gpu.iter().all(|record| record.succeeded()) {
        return !on_gpu.is_empty();
    }
    built.binaries.iter().any(|binary| elf::has_section(binary, &[".nv_fatbin", ".hip_fatbin"]))
}

fn only_cpu(workspace: &Workspace<'_>, axis: Axis, findings: &Findings) -> Stop {
    let advice = workspace.subject.advice(Some(axis));
    let advice = advice.as_deref().unwrap_or("if it has no GPU code, use --cuda none");
    let why = format!(
        "the build makes only CPU extensions, so nothing was checked against {axis}; {advice}"
    );
    dead_ends::with_hints(workspace, &why, findings)
}

/// What a run that compiles only a part of the sources has left out.
pub(super) fn scope_note(builder: &Builder<'_>, architectures: &[String]) -> Result<String, Stop> {
    let (paths, records) = (&builder.workspace.paths, builder.records());
    let names = |is_skipped: bool| {
        let chosen = records.iter().filter(|record| record.is_skipped() == is_skipped);
        let mut names: Vec<_> = chosen.filter_map(|record| record.unit(paths)).collect();
        names.dedup();
        names
    };
    let (skipped, compiled) = (names(true), names(false));
    let architectures = if architectures.is_empty() {
        String::new()
    } else {
        format!(" for {}", architectures.join(", "))
    };
    match builder.options.scope {
        Scope::Only(_) if compiled.is_empty() => Err(Stop::Error(format!(
            "--only matches none of the build's sources: {}",
            skipped.join(", ")
        ))),
        Scope::Only(_) => Ok(format!(
            "--only compiled {} of {} sources, and nothing was linked or imported",
            compiled.len(),
            compiled.len() + skipped.len()
        )),
        _ => Ok(format!(
            "--until setup compiled nothing; the build would compile{architectures}: {}",
            skipped.join(", ")
        )),
    }
}
