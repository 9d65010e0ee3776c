//! The device code that the build's own commands made, kept from being thrown away.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use fs_err as fs;
use kernel_matrix_numerics::code_object::OffloadBundle;
use kernel_matrix_reports::Executor;
use lazy_regex::regex_captures;

use crate::{
    files::{self, text},
    process::shell_line,
    stages::{
        Job,
        plan::{Plan, Step},
    },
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

impl Job<'_> {
    /// Has nvcc keep its PTX, with source lines, and say what each kernel uses. That changes no
    /// instruction, and costs no second compile.
    pub(in crate::stages) fn keep_device_code(&self, plan: &mut Plan) -> Result<()> {
        for step in plan.artifacts.iter_mut().flat_map(|artifact| &mut artifact.steps) {
            if !step.runs("nvcc") || step.source.is_none() {
                continue;
            }
            let mut flags =
                Vec::from_iter(self.snapshots_code().then(|| "--resource-usage".to_owned()));
            if self.is_executed(step) {
                let folder = self.kept(step);
                files::clear(&folder)?;
                flags.extend(["--keep".to_owned(), "--keep-dir".to_owned(), text(&folder)]);
                // nvcc warns about it beside -G, which gives lines too.
                let is_debug = step.words().iter().any(|w| w == "-G" || w == "--device-debug");
                flags.extend((!is_debug).then(|| "-lineinfo".to_owned()));
            }
            if !flags.is_empty() {
                step.command = format!("{} {}", step.command.trim_end(), shell_line(flags));
            }
        }
        Ok(())
    }

    pub(super) fn device_code(&self, plan: &Plan) -> Result<Vec<Unit>> {
        let mut units = Vec::new();
        for step in plan.steps() {
            let (Some(name), Some(source)) = (self.unit(step), &step.source) else { continue };
            let mut unit = Unit {
                name,
                source: self.places.original(source),
                object: step.output.clone(),
                ptx: Vec::new(),
                fatbin: None,
                printed: self.printed.get(&step.output).cloned().unwrap_or_default(),
                bundle: None,
            };
            for (name, path) in files::entries(&self.kept(step)) {
                if name.ends_with(".ptx") {
                    unit.ptx.push((target(&path)?, path));
                } else if name.ends_with(".fatbin") {
                    unit.fatbin = Some(path);
                }
            }
            let is_wanted = self.snapshots_code() || !self.own_cases().is_empty();
            if is_wanted && self.gpu_executor() == Some(Executor::Hip) && step.runs("hipcc") {
                let bundle = OffloadBundle::read(&fs::read(&step.output)?);
                unit.bundle = bundle
                    .map_err(|why| anyhow!("cannot read the kernels of {}: {why}", unit.name))?;
            }
            units.push(unit);
        }
        Ok(units)
    }

    /// Whether a step compiles this file of the project.
    pub(super) fn compiles(&self, step: &Step, source: &Path) -> bool {
        let wanted = self.places.original(&self.project().join(source));
        step.source.as_deref().is_some_and(|source| self.places.original(source) == wanted)
    }

    /// Whether a step's code is run or measured, and so has to be that of a real build.
    pub(in crate::stages) fn is_measured(&self, step: &Step) -> bool {
        let mut host = self.shared.subject.config.numerics.iter().flat_map(|abi| &abi.host);
        host.any(|source| self.compiles(step, source))
            || (step.runs_gpu_compiler() && (self.is_executed(step) || self.snapshots_code()))
    }

    /// Whether a case may run what a step compiles.
    fn is_executed(&self, step: &Step) -> bool {
        let mut device = self.shared.subject.config.numerics.iter().flat_map(|abi| &abi.device);
        let mut named = self.own_cases().into_iter().map(|case| case.source);
        device.any(|source| self.compiles(step, source))
            || named.any(|source| source.is_none_or(|source| self.compiles(step, &source)))
    }

    fn kept(&self, step: &Step) -> PathBuf {
        let object = step.output.strip_prefix(&self.folder).unwrap_or(&step.output);
        self.folder.join("kept").join(files::short_digest(text(object)))
    }
}

fn target(ptx: &Path) -> Result<String> {
    let bytes = fs::read(ptx)?;
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(4096)]);
    let found = regex_captures!(r"(?m)^\.target\s+(\w+)", &start);
    Ok(found.with_context(|| format!("{} names no architecture", ptx.display()))?.1.to_owned())
}
