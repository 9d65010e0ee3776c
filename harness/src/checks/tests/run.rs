//! One suite on one card: what its runners share, and what they have found.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    path::PathBuf,
    process::Command,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::Result;
use kernel_matrix_cells::results::TestStatus;

use super::{
    excuse::Excuse,
    gpu_log::{GpuLog, Problem},
};
use crate::{
    cell::Workspace,
    checks::faults::Place,
    compile::Builder,
    sys::{
        events::{Event, TestCounts},
        pool::{Cut, Lent},
        process::Exit,
    },
    toolchain::Environment,
};

/// However short a test's time limit is, Python has this long to start and to import.
pub(super) const LEAST_STARTUP: Duration = Duration::from_secs(120);

pub(super) struct Run<'a> {
    pub(super) builder: &'a Builder<'a>,
    pub(super) workspace: &'a Workspace<'a>,
    /// The suite's.
    pub(super) name: &'a str,
    pub(super) environment: Environment,
    /// An empty folder for the logs.
    pub(super) folder: PathBuf,
    /// The time that one test may take.
    pub(super) limit: Duration,
    /// Those of the whole cell.
    pub(super) counts: &'a Mutex<TestCounts>,
    pub(super) found: Mutex<Found>,
}

#[derive(Default)]
pub(super) struct Found {
    pub(super) tests: Vec<Test>,
    /// The mangled names of the kernels that were launched.
    pub(super) kernels: BTreeSet<String>,
    /// Each with the test, or the part of the suite, that met it.
    pub(super) waived: Vec<(String, Problem)>,
    /// Why the suite was not checked, whatever its tests came to.
    pub(super) errors: Vec<String>,
    /// What qualifies its passes.
    pub(super) caveats: Vec<String>,
    /// Headings and output for the cell's log.
    pub(super) output: Vec<(String, String)>,
    /// Whether it depends on more than a cell's key and the watched Pythons tell.
    pub(super) is_unrepeatable: bool,
}

/// A test that has ended.
pub(super) struct Test {
    pub(super) name: String,
    pub(super) status: TestStatus,
    pub(super) reason: Option<String>,
    /// Where it failed, innermost first.
    pub(super) stack: Vec<Place>,
    pub(super) defined_at: Option<Place>,
    pub(super) seconds: f64,
    pub(super) log: GpuLog,
}

impl Test {
    pub(super) fn passed(name: &str, log: GpuLog, time: Duration) -> Self {
        Self {
            name: name.to_owned(),
            status: TestStatus::Pass,
            reason: None,
            stack: Vec::new(),
            defined_at: None,
            seconds: time.as_secs_f64(),
            log,
        }
    }

    pub(super) fn set(&mut self, status: TestStatus, reason: impl Into<String>) {
        (self.status, self.reason) = (status, Some(reason.into()));
    }
}

impl Run<'_> {
    pub(super) fn command(&self, program: impl AsRef<OsStr>) -> Result<Command> {
        let mut command = self.workspace.command(program)?;
        command.current_dir(self.workspace.project()).envs(&self.environment);
        Ok(command)
    }

    /// Runs a program in a slot of the pool, for at most `limit` of its own time.
    pub(super) fn execute(
        &self,
        command: &mut Command,
        limit: Duration,
        is_waiting: &dyn Fn() -> bool,
    ) -> Result<Lent> {
        let is_waiting = || self.builder.is_compiling() || is_waiting();
        loop {
            let ended = self
                .workspace
                .pool
                .run_lending(command, &is_waiting, &mut |time| Ok(time > limit))?;
            if ended.cut != Some(Cut::GaveWay) {
                return Ok(ended);
            }
        }
    }

    pub(super) fn expect(&self, tests: usize) {
        self.count(|counts| counts.expected += tests);
    }

    /// Keeps a test. What the GPU logged wins over the test's own account.
    pub(super) fn record(&self, mut test: Test) {
        if let Some(problem) = &test.log.problem {
            test.status = if problem.is_fault { TestStatus::Fail } else { TestStatus::NotRun };
        }
        self.count(|counts| {
            counts.ended += 1;
            counts.failed += usize::from(test.status == TestStatus::Fail);
            counts.not_run += usize::from(test.status == TestStatus::NotRun);
        });
        self.record_kernels(&mut test);
        self.found().tests.push(test);
    }

    /// Keeps the launches and the waived faults of a test, or of what is none.
    pub(super) fn record_kernels(&self, test: &mut Test) {
        let mut found = self.found();
        found.kernels.append(&mut test.log.kernels);
        found.waived.extend(test.log.waived.drain(..).map(|fault| (test.name.clone(), fault)));
    }

    pub(super) fn excuse(&self, exception: &str) -> Option<Excuse> {
        Excuse::of(exception, self.workspace.toolchain.gpu.as_ref().map(|gpu| gpu.axis))
    }

    /// Fails a test, unless one of the exceptions that led to that excuses it.
    pub(super) fn fail(&self, test: &mut Test, reason: &str, exceptions: &[String]) {
        let excuse = exceptions.iter().find_map(|one| self.excuse(one));
        match excuse.filter(|_| test.log.problem.is_none()) {
            None => test.set(TestStatus::Fail, reason),
            Some(Excuse::NotRun(why)) => test.set(TestStatus::NotRun, why),
            Some(Excuse::Resources(why)) => self.give_up(test, why),
            Some(Excuse::Missing(why)) => {
                self.error(format!("{}: {why}", test.name));
                test.set(TestStatus::NotRun, why);
            }
        }
    }

    /// Whether a test's program was ended for want of time or memory, in which case it is not run.
    pub(super) fn was_cut_short(&self, test: &mut Test, ended: &Lent) -> bool {
        match (&ended.cut, ended.finished.exit) {
            (Some(Cut::Time), _) => self.time_out(test),
            (Some(Cut::Memory(why)), _) => self.give_up(test, why.clone()),
            // A shell exits with the latter.
            (_, Exit::Signal(9) | Exit::Code(137)) => {
                self.give_up(test, format!("it {}", Exit::Signal(9)));
            }
            _ => return false,
        }
        true
    }

    pub(super) fn time_out(&self, test: &mut Test) {
        let seconds = self.limit.as_secs();
        self.give_up(test, format!("it took over {seconds} s, which --test-timeout can raise"));
    }

    /// A test of CTest or Meson that ended by SIGKILL.
    pub(super) fn killed(&self, test: &mut Test) {
        self.give_up(test, "it was killed, as happens when memory runs out".to_owned());
    }

    /// A test that may well run on a faster or a larger machine.
    pub(super) fn give_up(&self, test: &mut Test, why: String) {
        self.found().is_unrepeatable = true;
        test.set(TestStatus::NotRun, why);
    }

    pub(super) fn error(&self, why: String) {
        self.found().errors.push(why);
    }

    pub(super) fn write_log(&self, what: &str, output: &str) {
        self.found().output.push((format!("$ {what}"), output.to_owned()));
    }

    pub(super) fn found(&self) -> MutexGuard<'_, Found> {
        self.found.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn count(&self, change: impl FnOnce(&mut TestCounts)) {
        let mut counts = self.counts.lock().unwrap_or_else(PoisonError::into_inner);
        change(&mut counts);
        let (cell, counts) = (&self.workspace.id, *counts);
        (self.workspace.store.observer)(Event::Tested { cell, counts });
    }
}
