//! One run of pytest, whose files are shared out among workers.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use kernel_matrix_cells::results::TestStatus;

use super::{NO_TESTS, Request, Server, worker::Worker};
use crate::{
    checks::tests::{gpu_log::GpuLog, run::Test},
    sys::{files, panics::contain, process::PAUSE},
};

pub(super) struct Session<'a> {
    pub(super) server: &'a Server<'a>,
    pub(super) request: &'a Request,
    pub(super) folder: &'a Path,
    state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    /// The names of each file's tests, once a worker has collected them.
    pub(super) files: Option<BTreeMap<String, Vec<String>>>,
    /// The files that a worker has, or is done with.
    pub(super) claimed: BTreeSet<String>,
    /// The names that have their results.
    pub(super) over: BTreeSet<String>,
    /// The collectors among them, which later workers leave alone.
    pub(super) uncollectable: BTreeSet<String>,
    /// When another worker would be worth its start.
    pub(super) widen_at: Option<Instant>,
    /// How many workers have ended without a file.
    pub(super) idle_workers: usize,
    /// Why no more tests are run.
    pub(super) stop: Option<String>,
    pub(super) has_failed: bool,
    pub(super) has_no_tests: bool,
    pub(super) output: String,
}

impl<'a> Session<'a> {
    pub(super) fn new(
        server: &'a Server<'a>,
        request: &'a Request,
        folder: &'a Path,
    ) -> Result<Self> {
        let session = Self { server, request, folder, state: Mutex::default() };
        server.run.workspace.sandbox().within(|| {
            files::clear(&folder.join("claims"))?;
            files::clear(&folder.join("failures"))?;
            files::create(&folder.join("over"), "[]")
        })?;
        Ok(session)
    }

    /// The exit code and the output for the pytest that asked.
    pub(super) fn run(&self) -> Result<(i32, String)> {
        let run = self.server.run;
        thread::scope(|scope| {
            let (mut running, mut started) = (Vec::<thread::ScopedJoinHandle<'_, ()>>::new(), 0);
            loop {
                running.retain(|worker| !worker.is_finished());
                let mut state = self.state();
                let is_due = state.widen_at.is_some_and(|at| at <= Instant::now());
                let may_start = running.is_empty() || (is_due && run.workspace.pool.has_room());
                if state.has_work() && may_start {
                    // The next is due when this one has collected, and run for as long again.
                    (state.widen_at, started) = (None, started + 1);
                    running.push(scope.spawn(move || self.work(started)));
                } else if running.is_empty() {
                    break;
                }
                drop(state);
                thread::sleep(PAUSE);
            }
        });

        let mut state = self.state();
        let why = state.stop.clone().unwrap_or_else(|| "pytest did not come to it".to_owned());
        let names = state.files.iter().flat_map(BTreeMap::values).flatten();
        for name in names.filter(|name| !state.over.contains(*name)) {
            let mut test = Test::passed(name, GpuLog::default(), Duration::ZERO);
            test.set(TestStatus::NotRun, &why);
            run.record(test);
        }
        // What was not run is no reason for the command to stop.
        let code = match state.has_failed {
            true => 1,
            false if state.has_no_tests && state.over.is_empty() => NO_TESTS,
            false => 0,
        };
        Ok((code, std::mem::take(&mut state.output)))
    }

    fn work(&self, number: usize) {
        if let Err(error) = contain(|| Worker::run(self, number)).and_then(|done| done) {
            self.abandon(format!("pytest did not finish: {error:#}"));
        }
    }

    /// Ends the run with an error.
    pub(super) fn abandon(&self, why: String) {
        self.server.run.error(why);
        let mut state = self.state();
        state.has_failed = true;
        state.stop.get_or_insert_with(|| "pytest stopped before it".to_owned());
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn has_work(&self) -> bool {
        let is_left = |files: &BTreeMap<_, _>| files.keys().any(|one| !self.claimed.contains(one));
        self.stop.is_none() && self.files.as_ref().is_none_or(is_left)
    }
}
