//! The numerics stage: the cell's own objects run the cases, in a child process.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use fs_err as fs;
use kernel_matrix_cells::{Axis, NumericsSettings};
use kernel_matrix_reports::{CaseResult, CaseStatus, DeviceBuild, Executor};
use rustix::process::Signal;

use super::{
    Job, Stop,
    plan::{Plan, Step},
};
use crate::{
    files::{self, text},
    process::{self, Exit, shell_line},
};

/// A GPU's driver, and tools such as compute-sanitizer, are found through variables like these.
const PASSED_ON: [&str; 9] =
    ["CUDA_", "NVIDIA_", "NV_", "HIP_", "HSA_", "ROCR_", "AMD_", "LD_LIBRARY_PATH", "LD_PRELOAD"];

/// A command that takes an executor, a library, a folder of snapshots and a file, and appends one
/// JSON [`CaseResult`] a line to that file.
pub struct Runner {
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
}

impl Runner {
    /// A result for every case, and what the child printed. A case that crashes has failed.
    pub(crate) fn run(
        &self,
        executor: Executor,
        library: &Path,
        snapshots: &Path,
        limit: Duration,
    ) -> Result<(Vec<CaseResult>, String)> {
        let file = tempfile::NamedTempFile::new()?;
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).arg(executor.to_string()).args([
            library,
            snapshots,
            file.path(),
        ]);
        let passed_on =
            |name: &OsString| PASSED_ON.iter().any(|p| name.to_string_lossy().starts_with(p));
        command.env_clear().envs(env::vars_os().filter(|(name, _)| passed_on(name)));
        let finished = process::run(&mut command, limit);
        let finished = finished.with_context(|| format!("the {executor} cases did not finish"))?;

        let lines = fs::read_to_string(file.path())?;
        let mut results: Vec<CaseResult> =
            lines.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
        let cases = kernel_matrix_numerics::cases();
        let faults =
            [Signal::SEGV, Signal::BUS, Signal::FPE, Signal::ILL, Signal::ABORT, Signal::TRAP];
        match finished.exit {
            Exit::Code(0) => {
                ensure!(results.len() == cases.len(), "the {executor} cases stopped early")
            }
            Exit::Signal(signal) if faults.iter().any(|fault| fault.as_raw() == signal) => {
                ensure!(results.len() < cases.len(), "the {executor} runner crashed as it ended");
                let mut outcome = (CaseStatus::Fail, format!("it crashed with signal {signal}"));
                for (kernel, case) in cases.into_iter().skip(results.len()) {
                    let later = (CaseStatus::NotRun, "an earlier case crashed".to_owned());
                    let (status, reason) = std::mem::replace(&mut outcome, later);
                    let reason = Some(reason);
                    results.push(CaseResult {
                        kernel,
                        case,
                        executor,
                        status,
                        reason,
                        error_ratio: None,
                        device: None,
                    });
                }
            }
            _ => bail!("the {executor} cases could not be run: {}", finished.tail()),
        }
        Ok((results, finished.output))
    }
}

impl Job<'_> {
    pub(super) fn numerics(
        &mut self,
        plan: &Plan,
        settings: &NumericsSettings,
    ) -> Result<(), Stop> {
        let mut links = vec![(Executor::Cpu, self.library(plan, &settings.host, "host.so", &[])?)];
        if let Some(gpu) = &self.toolchain.gpu {
            let (executor, runtime): (_, &[&str]) = match gpu.axis {
                Axis::Cuda => (Executor::Cuda, &["-lcudart_static", "-ldl", "-lrt", "-pthread"]),
                _ => (Executor::Hip, &["-lamdhip64"]),
            };
            let mut flags: Vec<_> =
                gpu.library_folders().iter().map(|f| format!("-L{}", text(f))).collect();
            flags.extend(runtime.iter().map(ToString::to_string));
            links.push((executor, self.library(plan, &settings.device, "device.so", &flags)?));
        }
        self.run_chains(links.iter().map(|(_, link)| vec![link]).collect())?;

        let snapshots = self.project().join(&settings.snapshots);
        for (executor, link) in &links {
            let run = || self.shared.runner.run(*executor, &link.output, &snapshots, self.limit());
            let (results, output) = self.shared.pool.install(run)?;
            self.write_log(&format!("$ the {executor} cases"), &output);
            let has = |status| results.iter().any(|result| result.status == status);
            if has(CaseStatus::NotRun) {
                self.partial(None);
            }
            if *executor != Executor::Cpu {
                self.report.device_build = Some(self.keep(*executor, &link.output, &snapshots)?);
            } else if !has(CaseStatus::Fail) && (has(CaseStatus::NotRun) || results.is_empty()) {
                return Err(Stop::Error("some cases were not run on the CPU".to_owned()));
            }
            self.report.numerics.extend(results);
        }
        Ok(())
    }

    /// The step that links the objects of `sources` into a library that stands alone.
    fn library(
        &self,
        plan: &Plan,
        sources: &[PathBuf],
        name: &str,
        flags: &[String],
    ) -> Result<Step> {
        let output = self.folder.join(name);
        let mut words = vec![self.toolchain.program("g++"), "-o".to_owned(), text(&output)];
        for source in sources {
            let wanted = Some(self.places.original(&self.project().join(source)));
            let step = plan
                .steps()
                .find(|s| s.source.as_deref().map(|s| self.places.original(s)) == wanted);
            let why = || {
                format!("[numerics] names {}, which the build does not compile", source.display())
            };
            words.push(text(&step.with_context(why)?.output));
        }
        words.extend(
            ["-shared", "-s", "-static-libstdc++", "-static-libgcc", "-Wl,-z,defs"]
                .map(String::from),
        );
        words.extend_from_slice(flags);
        Ok(Step {
            command: shell_line(words),
            cwd: self.sources(),
            env: self.environment(),
            source: None,
            output,
        })
    }

    /// Copies what `bundle` packs into the report's folder, since `builds/` may be deleted.
    fn keep(&self, executor: Executor, library: &Path, snapshots: &Path) -> Result<DeviceBuild> {
        let snapshots_sha256 = files::tree_sha256(snapshots)?;
        let build = DeviceBuild {
            executor,
            library: format!("cells/{}/device.so", self.report.id),
            library_sha256: files::file_sha256(library)?,
            snapshots: format!("cells/snapshots-{}", &snapshots_sha256[..10]),
            snapshots_sha256,
        };
        files::write_atomically(&self.shared.out.join(&build.library), fs::read(library)?)?;
        for file in files::files_below(snapshots)? {
            let copy = self.shared.out.join(&build.snapshots).join(&file);
            files::write_atomically(&copy, fs::read(snapshots.join(file))?)?;
        }
        Ok(build)
    }
}
