//! The child process that runs numerics cases.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use fs_err as fs;
use kernel_matrix_numerics::{Outcome, builtin, own};
use kernel_matrix_reports::{CaseResult, CaseStatus, Executor};
use rustix::process::Signal;

use crate::process::{self, Exit};

/// A GPU's driver, and tools such as compute-sanitizer, are found through variables like these.
const PASSED_ON: [&str; 9] =
    ["CUDA_", "NVIDIA_", "NV_", "HIP_", "HSA_", "ROCR_", "AMD_", "LD_LIBRARY_PATH", "LD_PRELOAD"];
const FAULTS: [Signal; 6] =
    [Signal::SEGV, Signal::BUS, Signal::FPE, Signal::ILL, Signal::ABORT, Signal::TRAP];

/// A command that runs a subject's code. For cases it takes a suite and a file, and appends one JSON
/// [`Outcome`] a line to that file.
pub struct Runner {
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
}

/// The cases of one child.
pub(crate) struct Suite<'a> {
    pub(crate) executor: Executor,
    /// Whether they are `[[case]]` tables, and not the built-in cases.
    pub(crate) own: bool,
    /// A library with the built-in kernels' ABI, or the [`own::Code`] of `[[case]]` tables.
    pub(crate) code: &'a Path,
    /// The PTX of that library, for the `ptx` executor.
    pub(crate) ptx: &'a [PathBuf],
    pub(crate) snapshots: &'a Path,
}

impl Runner {
    /// The program, with no more of the environment than a GPU needs.
    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        let passed_on =
            |name: &OsString| PASSED_ON.iter().any(|p| name.to_string_lossy().starts_with(p));
        command.env_clear().envs(env::vars_os().filter(|(name, _)| passed_on(name)));
        command.args(&self.arguments);
        command
    }

    /// An outcome for every case, and what the child printed. A case that crashes has failed.
    pub(crate) fn run(&self, suite: &Suite<'_>, limit: Duration) -> Result<(Vec<Outcome>, String)> {
        let (executor, file) = (suite.executor, tempfile::NamedTempFile::new()?);
        let mut command = self.command();
        command.arg(executor.to_string());
        command.args([suite.code, suite.snapshots, file.path()]).args(suite.own.then_some("--own"));
        command.args(suite.ptx.iter().flat_map(|file| ["--ptx".as_ref(), file.as_os_str()]));
        let finished = process::run(&mut command, limit);
        let finished = finished.with_context(|| format!("the {executor} cases did not finish"))?;

        let lines = fs::read_to_string(file.path())?;
        let mut outcomes: Vec<Outcome> =
            lines.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
        let cases = suite.cases()?;
        match finished.exit {
            Exit::Code(0) => {
                ensure!(outcomes.len() == cases.len(), "the {executor} cases stopped early")
            }
            Exit::Signal(signal) if FAULTS.iter().any(|fault| fault.as_raw() == signal) => {
                ensure!(outcomes.len() < cases.len(), "the {executor} runner crashed as it ended");
                let mut next = (CaseStatus::Fail, format!("it crashed with signal {signal}"));
                for (kernel, case) in cases.into_iter().skip(outcomes.len()) {
                    let later = (CaseStatus::NotRun, "an earlier case crashed".to_owned());
                    let (status, reason) = std::mem::replace(&mut next, later);
                    let (reason, error_ratio, device) = (Some(reason), None, None);
                    let result =
                        CaseResult { kernel, case, executor, status, reason, error_ratio, device };
                    outcomes.push(result.into());
                }
            }
            _ => bail!("the {executor} cases could not be run: {}", finished.tail()),
        }
        Ok((outcomes, finished.output))
    }
}

impl Suite<'_> {
    /// The kernel and name of each case, in order.
    fn cases(&self) -> Result<Vec<(String, String)>> {
        if !self.own {
            return Ok(builtin::cases());
        }
        let (_, cases) = own::read(self.code, self.snapshots)?;
        Ok(cases.into_iter().map(|case| (case.kernel, case.name)).collect())
    }
}
