//! Runs the built-in cases through one cell's library, and compares every element of every output
//! with its snapshot. `docs/numerics.md` is the manual.

mod call;
mod compare;
mod device;
mod guarded;
mod library;

use std::fs;
use std::path::{Path, PathBuf};

use kernel_matrix_kernels::{Case, Expected, Problem, problems};
use kernel_matrix_reports::{CaseResult, CaseStatus, Executor};

use crate::call::Stop;
use crate::device::Device;
use crate::library::{Library, LoadError};

/// A fault of the machine, which says nothing about the kernels.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot load {}: {reason}", path.display())]
    Load { path: PathBuf, reason: String },
    #[error("cannot use {device}: {reason}")]
    Device { device: String, reason: String },
}

/// The kernel and name of every case, in the order in which [`run`] reports them.
pub fn cases() -> Vec<(String, String)> {
    let names = |problem: &'static Problem| {
        problem.cases.iter().map(|case| (problem.kernel.to_owned(), case.name.clone()))
    };
    problems().iter().flat_map(names).collect()
}

/// The name of the device that `executor` would use, or why there is none.
pub fn probe(executor: Executor) -> Result<String, String> {
    device::open(executor).map(|device| device.name().to_owned())
}

/// Runs every case through `library`, and emits one result a case in the order of [`cases`].
///
/// The library's code runs in this process and may crash it, so call this in a child. The library
/// stays loaded afterwards.
pub fn run(
    executor: Executor,
    library: &Path,
    snapshots: &Path,
    emit: &mut dyn FnMut(CaseResult),
) -> Result<(), Error> {
    let device = device::open(executor);
    let gpu = device.as_ref().ok().filter(|_| executor != Executor::Cpu);
    let gpu = gpu.map(|device| device.name().to_owned());
    let mut runner = Runner::start(device, library)?;
    for problem in problems() {
        let expected = runner.read_snapshot(problem, snapshots);
        for case in &problem.cases {
            let verdict = runner.judge(problem, case, &expected)?;
            emit(CaseResult {
                kernel: problem.kernel.to_owned(),
                case: case.name.clone(),
                executor,
                status: verdict.status,
                reason: verdict.reason,
                error_ratio: verdict.error_ratio,
                device: gpu.clone(),
            });
        }
    }
    Ok(())
}

#[derive(Clone)]
struct Verdict {
    status: CaseStatus,
    reason: Option<String>,
    error_ratio: Option<f64>,
}

impl Verdict {
    fn fail(reason: String) -> Self {
        Self { status: CaseStatus::Fail, reason: Some(reason), error_ratio: None }
    }

    fn not_run(reason: String) -> Self {
        Self { status: CaseStatus::NotRun, reason: Some(reason), error_ratio: None }
    }
}

enum Runner {
    Ready(Box<dyn Device>, Library),
    /// Nothing more can run, and every case that is left gets this verdict.
    Halted(Verdict),
}

impl Runner {
    fn start(device: Result<Box<dyn Device>, String>, path: &Path) -> Result<Self, Error> {
        let device = match device {
            Ok(device) => device,
            Err(reason) => return Ok(Self::Halted(Verdict::not_run(reason))),
        };
        match Library::load(path) {
            Ok(library) => Ok(Self::Ready(device, library)),
            Err(LoadError::UndefinedSymbol(reason)) => Ok(Self::Halted(Verdict::fail(reason))),
            Err(LoadError::Other(reason)) => Err(Error::Load { path: path.to_owned(), reason }),
        }
    }

    /// The outputs to expect of a problem, or the verdict on all its cases.
    fn read_snapshot(&self, problem: &Problem, folder: &Path) -> Result<Vec<Expected>, Verdict> {
        if let Self::Halted(verdict) = self {
            return Err(verdict.clone());
        }
        let file = format!("{}.snap", problem.snapshot_name());
        fs::read_to_string(folder.join(&file))
            .map_err(|error| format!("cannot be read from {}: {error}", folder.display()))
            .and_then(|text| problem.read_snapshot(&text).map_err(|error| error.to_string()))
            .map_err(|why| Verdict::fail(format!("the snapshot {file} {why}")))
    }

    fn judge(
        &mut self,
        problem: &Problem,
        case: &Case,
        expected: &Result<Vec<Expected>, Verdict>,
    ) -> Result<Verdict, Error> {
        let (device, library, expected) = match (&mut *self, expected) {
            (Self::Halted(verdict), _) => return Ok(verdict.clone()),
            (_, Err(verdict)) => return Ok(verdict.clone()),
            (Self::Ready(device, library), Ok(expected)) => (device, library, expected),
        };
        Ok(match call::perform(device.as_mut(), library, problem, case) {
            Ok(outputs) => compare::outputs(case, &outputs, expected),
            Err(Stop::Wrong(reason)) => Verdict::fail(reason),
            Err(Stop::Faulted(fault)) => {
                let culprit = format!("{} {}", problem.kernel, case.name);
                *self = Self::Halted(Verdict::not_run(format!("the device faulted in {culprit}")));
                Verdict::fail(format!("the device faulted: {fault}"))
            }
            Err(Stop::Incompatible(why)) => {
                let verdict =
                    Verdict::not_run(format!("{} cannot run this binary: {why}", device.name()));
                *self = Self::Halted(verdict.clone());
                verdict
            }
            Err(Stop::Machine(reason)) => {
                return Err(Error::Device { device: device.name().to_owned(), reason });
            }
        })
    }
}
