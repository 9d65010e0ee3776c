//! The cases of a subject that implements the built-in kernels' C ABI.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result};
use kernel_matrix_cells::{NumericsSettings, results::Executor};

use super::{
    CaseRun,
    device_code::{Unit, is_file},
    emulator_of, gpu_executor,
};
use crate::{
    checks::numerics::runner::Suite,
    compile::CompilerCommand,
    sys::{files::text, stop::Stop},
};

/// A library stands alone, so that a bundle needs nothing of its cell.
const LIBRARY: [&str; 4] = ["-shared", "-s", "-static-libstdc++", "-static-libgcc"];
const COMPLETE: &str = "-Wl,-z,defs";

struct Link {
    command: CompilerCommand,
    output: PathBuf,
}

impl CaseRun<'_> {
    pub(super) fn run_built_in(
        &mut self,
        settings: &NumericsSettings,
        units: &[Unit],
    ) -> Result<(), Stop> {
        let host = self.library(self.objects(units, &settings.host)?, "host.so", &[COMPLETE]);
        let mut links = vec![(Executor::Cpu, host)];
        let mut ptx: BTreeMap<&str, Vec<PathBuf>> = BTreeMap::new();
        let mut unlowered = None;
        if let (Some(gpu), Some(executor)) =
            (&self.workspace.toolchain.gpu, gpu_executor(self.workspace))
        {
            let objects = self.objects(units, &settings.device)?;
            let folders: Vec<_> =
                gpu.library_folders().iter().map(|f| format!("-L{}", text(f))).collect();
            let mut flags: Vec<_> = folders.iter().map(String::as_str).chain([COMPLETE]).collect();
            if executor == Executor::Cuda {
                flags.extend(["-lcudart_static", "-ldl", "-lrt", "-pthread"]);
            } else {
                flags.push("-lamdhip64");
            }
            let is_own =
                |unit: &&Unit| unit.object.as_ref().is_some_and(|it| objects.contains(&text(it)));
            for unit in units.iter().filter(is_own) {
                for (arch, file) in &unit.ptx {
                    ptx.entry(arch).or_default().push(file.clone());
                }
                unlowered = unlowered.or(unit.why_not_lowered());
            }
            // It leaves the runtime's functions undefined, for the emulated GPU's to serve.
            links.push((emulator_of(executor), self.library(objects.clone(), "ptx.so", &[])));
            links.push((executor, self.library(objects, "device.so", &flags)));
        }
        let (emulated, real): (Vec<_>, Vec<_>) = links.iter().partition(|(on, _)| on.is_emulated());
        self.builder
            .run_links(real.iter().map(|(_, link)| &link.command), self.findings)
            .inspect_err(|_| self.findings.stopped_at = None)?;
        for (_, link) in emulated {
            // Its objects have just linked with the real runtime, so they are not at fault.
            let built = self.builder.run_helper(&link.command, self.findings);
            built.context("the library for the emulated GPU could not be linked")?;
            if ptx.is_empty() && unlowered.is_none() {
                return Err(Stop::Error(
                    "the build made no device code for the sources in `device`".to_owned(),
                ));
            }
        }

        let first = self.findings.numerics.len();
        let snapshots = &self.gather_snapshots(&settings.snapshots, "snapshots")?;
        for (executor, link) in &links {
            let suite =
                Suite { executor: *executor, own: false, code: &link.output, ptx: &[], snapshots };
            let runs = match executor {
                Executor::Ptx | Executor::Amdgpu => ptx
                    .iter()
                    .map(|(arch, ptx)| self.run_suite(&Suite { ptx, ..suite }, Some(arch)))
                    .collect::<Result<_>>()?,
                _ => vec![self.run_suite(&suite, None)?],
            };
            self.record(runs);
            if Some(*executor) == gpu_executor(self.workspace) {
                self.findings.device_build = Some(self.keep(&suite)?);
            }
        }
        unlowered.into_iter().for_each(|why| self.findings.partial(why));
        self.require_run(first, |result| matches!(result.executor, Executor::Cpu | Executor::Ptx))
    }

    /// The objects that the build made of `sources`.
    fn objects(&self, units: &[Unit], sources: &[PathBuf]) -> Result<Vec<String>> {
        let object = |source: &PathBuf| {
            let of_source =
                units.iter().filter(|unit| is_file(self.workspace, &unit.source, source));
            let object = of_source.filter_map(|unit| unit.object.as_ref()).next();
            let why = || {
                format!("[numerics] names {}, which the build does not compile", source.display())
            };
            Ok(text(object.with_context(why)?))
        };
        sources.iter().map(object).collect()
    }

    fn library(&self, objects: Vec<String>, name: &str, flags: &[&str]) -> Link {
        let output = self.workspace.folder.join(name);
        let mut argv =
            vec![self.workspace.toolchain.program("g++"), "-o".to_owned(), text(&output)];
        argv.extend(objects);
        argv.extend(LIBRARY.iter().chain(flags).map(ToString::to_string));
        let (cwd, env) = (self.workspace.sources(), self.workspace.environment());
        Link { command: CompilerCommand::parse(argv, cwd, env), output }
    }
}
