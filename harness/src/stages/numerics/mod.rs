//! The numerics stage: the cell's own code runs the cases, in child processes.

mod builtin;
mod device_code;
mod own;
mod resources;

use std::path::{Path, PathBuf};

use anyhow::Result;
use fs_err as fs;
use kernel_matrix_cells::{Axis, Stage};
use kernel_matrix_numerics::Outcome;
use kernel_matrix_reports::{CaseStatus, DeviceBuild, Diagnostic, Executor, Severity};

use super::{Job, Stop, plan::Plan};
use crate::{files, review, runner::Suite};

/// The outcomes of one child, and the architecture whose PTX it ran.
type Run = (Option<String>, Vec<Outcome>);

impl Job<'_> {
    /// Does nothing for a subject that has no numbers to check in this cell.
    pub(super) fn numerics(&mut self, plan: &Plan, linked: bool) -> Result<(), Stop> {
        let config = &self.shared.subject.config;
        let abi = config.numerics.as_ref().filter(|_| linked);
        let (cases, snapshots_code) = (self.own_cases(), self.snapshots_code());
        if abi.is_none() && cases.is_empty() && !snapshots_code {
            return Ok(());
        }
        self.enter(Stage::Numerics);
        files::remove(&review::outputs_folder(self.shared.out, &self.report.id))?;
        let units = self.device_code(plan)?;
        if snapshots_code {
            self.report.codegen = resources::of(&units)?;
        }
        // Neither suite may hide the other's failures, which outrank any error.
        let built_in = abi.map_or(Ok(()), |settings| self.run_built_in(plan, settings, &units));
        self.run_own(cases, &units).and(built_in)
    }

    fn snapshots_code(&self) -> bool {
        self.shared.subject.config.codegen.is_some() && self.toolchain.gpu.is_some()
    }

    /// The executor of this cell's kind of GPU.
    fn gpu_executor(&self) -> Option<Executor> {
        let axis = self.toolchain.gpu.as_ref()?.axis;
        Some(if axis == Axis::Cuda { Executor::Cuda } else { Executor::Hip })
    }

    fn run_suite(&mut self, suite: &Suite<'_>, arch: Option<&str>) -> Result<Run> {
        let run = || self.shared.runner.run(suite, self.limit());
        let (outcomes, output) = self.shared.pool.install(run)?;
        let on = arch.map(|arch| format!(" for {arch}")).unwrap_or_default();
        self.write_log(&format!("$ the {} cases{on}", suite.executor), &output);
        Ok((arch.map(str::to_owned), outcomes))
    }

    /// Adds one result a case and executor: the worst of its architectures.
    fn record(&mut self, runs: Vec<Run>) {
        let badness = |status| {
            [CaseStatus::Pass, CaseStatus::NotRun, CaseStatus::Fail]
                .iter()
                .position(|s| *s == status)
        };
        let first = self.report.numerics.len();
        for (arch, outcomes) in runs {
            for Outcome { mut result, places, .. } in outcomes {
                if let Some(reason) =
                    result.reason.take().map(|reason| self.places.shorten(&reason))
                {
                    let place = self.place_fault(&places, &reason);
                    let parts: Vec<_> =
                        [arch.clone(), place, Some(reason)].into_iter().flatten().collect();
                    result.reason = Some(parts.join(": "));
                }
                result.device = result.device.or(arch.clone());
                let recorded = self.report.numerics[first..].iter_mut().find(|old| {
                    old.executor == result.executor
                        && old.case == result.case
                        && old.kernel == result.kernel
                });
                let Some(old) = recorded else {
                    self.report.numerics.push(result);
                    continue;
                };
                old.device = old.device.take().zip(result.device).map(|(a, b)| format!("{a}, {b}"));
                old.error_ratio =
                    old.error_ratio.into_iter().chain(result.error_ratio).reduce(f64::max);
                if badness(result.status) > badness(old.status) {
                    (old.status, old.reason) = (result.status, result.reason);
                }
            }
        }
        if self.report.numerics.iter().any(|result| result.status == CaseStatus::NotRun) {
            self.partial(None);
        }
    }

    /// Says where in the subject's own code a fault is, and makes it a diagnostic there.
    fn place_fault(&mut self, places: &[(String, u32)], message: &str) -> Option<String> {
        let project = self.project();
        let own = places.iter().map(|(file, line)| (project.join(file), *line));
        let own: Vec<_> = own.filter(|(file, _)| self.places.is_own(file)).collect();
        let (file, line) = own.first()?;
        let mut diagnostic = Diagnostic::new(Severity::Error, message);
        self.places.locate(&mut diagnostic, file, Some(*line));
        // Many cases meet one fault, each at an address of its own.
        let same_line = |old: &Diagnostic| {
            (old.severity, &old.file, old.line)
                == (Severity::Error, &diagnostic.file, diagnostic.line)
        };
        if !self.report.diagnostics.iter().any(same_line) {
            self.diagnose(diagnostic);
        }
        let name = |(file, line): &(PathBuf, u32)| {
            format!("{}:{line}", self.places.shorten(&files::text(&self.places.original(file))))
        };
        let ends = own.first().into_iter().chain(own[1..].last());
        Some(ends.map(name).collect::<Vec<_>>().join(", reached from "))
    }

    /// A case that `required` accepts, from the result at `first` on, must have run somewhere.
    fn require_run(&self, first: usize, required: impl Fn(Executor) -> bool) -> Result<(), Stop> {
        let results = &self.report.numerics[first..];
        let on_gpu = |kernel: &str, case: &str| {
            let ran = results.iter().filter(|r| r.status != CaseStatus::NotRun);
            ran.filter(|r| r.executor == Executor::Cuda)
                .any(|r| r.kernel == kernel && r.case == case)
        };
        let skipped = results.iter().find(|r| {
            r.status == CaseStatus::NotRun
                && required(r.executor)
                && !(r.executor == Executor::Ptx && on_gpu(&r.kernel, &r.case))
        });
        let Some(case) = skipped else { return Ok(()) };
        let why = case.reason.as_deref().unwrap_or_default();
        Err(Stop::Error(format!("the case {} was not run on {}: {why}", case.case, case.executor)))
    }

    /// Copies what `bundle` packs into the report's folder, since `builds/` may be deleted.
    fn keep(&self, suite: &Suite<'_>) -> Result<DeviceBuild> {
        let snapshots_sha256 = files::tree_sha256(suite.snapshots)?;
        let name = suite.code.file_name().unwrap_or_default().display();
        let build = DeviceBuild {
            executor: suite.executor,
            library: format!("cells/{}/{name}", self.report.id),
            library_sha256: files::file_sha256(suite.code)?,
            snapshots: format!("cells/snapshots-{}", &snapshots_sha256[..10]),
            snapshots_sha256,
        };
        let copy = |from: &Path, to: PathBuf| files::write_atomically(&to, fs::read(from)?);
        copy(suite.code, self.shared.out.join(&build.library))?;
        for file in files::files_below(suite.snapshots)? {
            copy(&suite.snapshots.join(&file), self.shared.out.join(&build.snapshots).join(&file))?;
        }
        Ok(build)
    }

    /// A new folder with the snapshots in one of the project's, and nothing else of it.
    fn gather_snapshots(&self, from: &Path, name: &str) -> Result<PathBuf> {
        let folder = self.folder.join(name);
        files::clear(&folder)?;
        for (name, path) in files::entries(&self.project().join(from)) {
            if name.ends_with(".snap") {
                fs::copy(path, folder.join(name))?;
            }
        }
        Ok(folder)
    }
}
