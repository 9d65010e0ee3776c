//! The device code that the build's own commands made, kept from being thrown away.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use fs_err as fs;
use kernel_matrix_cells::results::Executor;
use kernel_matrix_numerics::code_object::OffloadBundle;
use lazy_regex::regex_captures;

use super::{gpu_executor, own::own_cases, snapshots_code};
use crate::{
    cell::Workspace,
    checks::Built,
    compile::{
        Driver,
        plan::{Plan, Step},
    },
    sys::files::{self, text},
};

/// The device code of one source file.
pub(super) struct Unit {
    /// The file, as a report names it.
    pub(super) name: String,
    pub(super) source: PathBuf,
    pub(super) object: PathBuf,
    /// From nvcc: each architecture's PTX, the fat binary, and what it printed.
    pub(super) ptx: Vec<(String, PathBuf)>,
    pub(super) fatbin: Option<PathBuf>,
    pub(super) printed: String,
    /// From hipcc.
    pub(super) bundle: Option<OffloadBundle>,
}

/// Has nvcc keep its PTX, with source lines, and say what each kernel uses. That changes no
/// instruction, and costs no second compile.
pub(crate) fn keep_device_code(workspace: &Workspace<'_>, plan: &mut Plan) -> Result<()> {
    for step in plan.artifacts.iter_mut().flat_map(|artifact| &mut artifact.steps) {
        step.is_measured = is_measured(workspace, step);
        if !step.command.runs(Driver::Nvcc) || step.source.is_none() {
            continue;
        }
        let mut flags =
            Vec::from_iter(snapshots_code(workspace).then(|| "--resource-usage".to_owned()));
        if is_executed(workspace, step) {
            let folder = kept(workspace, step);
            files::clear(&folder)?;
            flags.extend(["--keep".to_owned(), "--keep-dir".to_owned(), text(&folder)]);
            // nvcc warns about it beside -G, which gives lines too.
            let is_debug = step.command.has_device_debug();
            flags.extend((!is_debug).then(|| "-lineinfo".to_owned()));
        }
        flags.iter().for_each(|flag| step.command.push(flag));
    }
    Ok(())
}

pub(super) fn read(workspace: &Workspace<'_>, built: &Built<'_>) -> Result<Vec<Unit>> {
    let mut units = Vec::new();
    for step in built.plan.steps() {
        let (Some(name), Some(source)) = (step.unit(&workspace.paths), &step.source) else {
            continue;
        };
        let mut unit = Unit {
            name,
            source: workspace.paths.original(source),
            object: step.output.clone(),
            ptx: Vec::new(),
            fatbin: None,
            printed: built.printed.get(&step.output).cloned().unwrap_or_default(),
            bundle: None,
        };
        for (name, path) in files::entries(&kept(workspace, step)) {
            if name.ends_with(".ptx") {
                unit.ptx.push((target(&path)?, path));
            } else if name.ends_with(".fatbin") {
                unit.fatbin = Some(path);
            }
        }
        let is_wanted = snapshots_code(workspace) || !own_cases(workspace).is_empty();
        if is_wanted
            && gpu_executor(workspace) == Some(Executor::Hip)
            && step.command.runs(Driver::Hipcc)
        {
            let bundle = OffloadBundle::read(&fs::read(&step.output)?);
            unit.bundle =
                bundle.map_err(|why| anyhow!("cannot read the kernels of {}: {why}", unit.name))?;
        }
        units.push(unit);
    }
    Ok(units)
}

/// Whether a step compiles this file of the project.
pub(super) fn compiles(workspace: &Workspace<'_>, step: &Step, source: &Path) -> bool {
    let wanted = workspace.paths.original(&workspace.project().join(source));
    step.source.as_deref().is_some_and(|source| workspace.paths.original(source) == wanted)
}

/// Whether a step's code is run or measured, and so has to be that of a real build.
fn is_measured(workspace: &Workspace<'_>, step: &Step) -> bool {
    let mut host = workspace.subject.config.numerics.iter().flat_map(|abi| &abi.host);
    host.any(|source| compiles(workspace, step, source))
        || (step.command.runs_gpu_compiler()
            && (is_executed(workspace, step) || snapshots_code(workspace)))
}

/// Whether a case may run what a step compiles.
fn is_executed(workspace: &Workspace<'_>, step: &Step) -> bool {
    let mut device = workspace.subject.config.numerics.iter().flat_map(|abi| &abi.device);
    let mut named = own_cases(workspace).into_iter().map(|case| case.source);
    device.any(|source| compiles(workspace, step, source))
        || named.any(|source| source.is_none_or(|source| compiles(workspace, step, &source)))
}

fn kept(workspace: &Workspace<'_>, step: &Step) -> PathBuf {
    let object = step.output.strip_prefix(&workspace.folder).unwrap_or(&step.output);
    workspace.folder.join("kept").join(files::short_digest(text(object)))
}

fn target(ptx: &Path) -> Result<String> {
    let bytes = fs::read(ptx)?;
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(4096)]);
    let found = regex_captures!(r"(?m)^\.target\s+(\w+)", &start);
    Ok(found.with_context(|| format!("{} names no architecture", ptx.display()))?.1.to_owned())
}
