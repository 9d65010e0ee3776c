//! Checks many cells side by side.

mod attempt;
mod candidate;
mod cell_cache;
mod containment;
mod coverage;
mod dead_ends;
mod progress;
mod stages;

use std::{
    cmp::Reverse,
    num::NonZero,
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Instant,
};

use anyhow::Result;
use fs_err as fs;
use kernel_matrix_cells::{
    Arch, Axis, Cell, Coordinates, Stage,
    results::{CellReport, Status},
};

pub(crate) use self::candidate::{Candidate, Prepared};
use crate::{
    cache::{self, Cache},
    checks::{Check, numerics::runner::Runner},
    compile::Scope,
    store::Store,
    subject::Subject,
    sys::{
        events::Event,
        files::{self, text},
        panics::contain,
        pool::{Pool, parallel_map},
        process::{self, shell_line},
        size::Size,
        stop::Stop,
    },
};

pub struct Options {
    /// How many compilers run at once. By default, what the cores and the memory allow.
    pub jobs: Option<NonZero<usize>>,
    /// What all the commands together may hold. By default, what is free.
    pub memory: Option<Size>,
    /// Whether every command runs as it is, with no cache.
    pub exact: bool,
    /// Whether a subject's code may write only in its cell's folder, and not see the user's home.
    pub sandbox: bool,
    pub fail_fast: bool,
    /// Whether only the lowest and the highest architecture are built.
    pub arch_ends: bool,
    pub scope: Scope,
    /// The report's folder, which gets each cell's log.
    pub out: PathBuf,
    pub runner: Runner,
    /// The words that start this program, for commands that a user can paste.
    pub program: String,
}

pub struct Session<'a> {
    pub(crate) store: &'a Store,
    pub(crate) options: Options,
    pool: Pool,
    cache: Cache,
    cache_limit: Option<Size>,
    /// Whether a result or a failed cell's folder was kept. Only then is the cache measured.
    cache_has_grown: AtomicBool,
}

/// What is asked of one cell, beyond the options of the run.
#[derive(Clone, Copy, Default)]
struct Task<'a> {
    /// Sources to compile before the others, which are left alone if one of these fails.
    suspects: &'a [String],
    /// How much is compiled, if that is not what the options say.
    scope: Option<&'a Scope>,
    /// What follows the build in place of the checks. The cell then has no verdict worth keeping.
    instead: Option<&'a dyn Check>,
}

impl<'a> Task<'a> {
    fn scope(self, options: &'a Options) -> &'a Scope {
        self.scope.unwrap_or(&options.scope)
    }
}

impl<'a> Session<'a> {
    pub fn new(store: &'a Store, mut options: Options) -> Result<Self> {
        let cache_limit = cache::limit()?;
        fs::create_dir_all(&options.out)?;
        options.out = fs::canonicalize(&options.out)?;
        let pool = Pool::new(options.jobs.map(NonZero::get), options.memory);
        let cache = Cache::open(&store.home)?;
        Ok(Self {
            store,
            options,
            pool,
            cache,
            cache_limit,
            cache_has_grown: AtomicBool::new(false),
        })
    }

    /// The result of each cell, in the order given.
    pub fn check(&self, subject: &Subject, cells: &[Cell]) -> Vec<CellReport> {
        self.check_each(
            &cells.iter().map(|cell| (subject as &dyn Candidate, cell)).collect::<Vec<_>>(),
        )
    }

    /// As [`Self::check`], for cells that each have a subject of their own.
    pub(crate) fn check_each(&self, cells: &[(&dyn Candidate, &Cell)]) -> Vec<CellReport> {
        (self.store.observer)(Event::Planned(cells.len()));
        let order = |&(subject, cell): &(&dyn Candidate, &Cell)| {
            let failed_before = self.failed_before(subject, cell);
            // Breakages gather at the newest releases.
            let newest = self.options.fail_fast.then(|| cell.coordinates());
            Reverse((failed_before, newest))
        };
        let mut queue: Vec<_> = cells.iter().enumerate().collect();
        queue.sort_by_cached_key(|(_, pair)| order(pair));
        let mut results = thread::scope(|scope| {
            scope
                .spawn(|| queue.iter().for_each(|(_, (subject, cell))| self.fetch(*subject, cell)));
            // Cells wait on locks and downloads, so there is one more than the pool has slots.
            parallel_map(
                &queue,
                self.pool.size + 1,
                |_| 0,
                |(index, (subject, cell))| {
                    (*index, self.check_one(*subject, cell, Task::default()))
                },
            )
        });
        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, report)| report).collect()
    }

    /// Fetches a cell's toolchains while earlier cells compile. The cell itself tells of an error.
    fn fetch(&self, subject: &dyn Candidate, cell: &Cell) {
        // A download cannot be stopped halfway, and would hold a fast failure up.
        let is_wanted = !self.options.fail_fast && !process::interrupted();
        if is_wanted && subject.unsupported_reason(cell).is_none() {
            let _ = contain(|| subject.prefetch(self.store, cell));
        }
    }

    /// Why no more cells are checked.
    pub(crate) fn halt(&self) -> Option<&'static str> {
        if process::interrupted() {
            Some("not run: interrupted")
        } else if self.pool.is_closed() {
            Some("not run: --fail-fast stopped at a failure")
        } else {
            None
        }
    }

    fn builds(&self, subject: &dyn Candidate) -> PathBuf {
        self.store.home.cells().join(files::short_digest(text(&subject.subject().root)))
    }

    pub(crate) fn failed_before(&self, subject: &dyn Candidate, cell: &Cell) -> bool {
        self.failure_mark(subject, cell).exists()
    }

    /// A file that is there if the cell failed when it was last checked.
    fn failure_mark(&self, subject: &dyn Candidate, cell: &Cell) -> PathBuf {
        self.builds(subject).join(format!("{}.failed", files::short_digest(format!("{cell:?}"))))
    }

    /// Checks one cell, and stops as soon as one of the sources in `suspects` fails to compile.
    pub(crate) fn check_suspects_first(
        &self,
        subject: &dyn Candidate,
        cell: &Cell,
        suspects: &[String],
    ) -> CellReport {
        (self.store.observer)(Event::Planned(1));
        self.check_one(subject, cell, Task { suspects, ..Task::default() })
    }

    /// Checks one cell, and compiles only the sources within `scope`.
    pub(crate) fn check_within(
        &self,
        subject: &dyn Candidate,
        cell: &Cell,
        scope: &Scope,
    ) -> CellReport {
        (self.store.observer)(Event::Planned(1));
        self.check_one(subject, cell, Task { scope: Some(scope), ..Task::default() })
    }

    /// Builds one cell, and has `instead` follow in place of the checks.
    pub(crate) fn build_for(
        &self,
        subject: &Subject,
        cell: &Cell,
        instead: &dyn Check,
    ) -> CellReport {
        (self.store.observer)(Event::Planned(1));
        self.check_one(subject, cell, Task { instead: Some(instead), ..Task::default() })
    }

    fn check_one(&self, subject: &dyn Candidate, cell: &Cell, task: Task<'_>) -> CellReport {
        let started = Instant::now();
        let mut report =
            CellReport { subject: subject.subject().name.clone(), ..CellReport::default() };
        report.set_coordinates(&cell.coordinates());
        report.id = id(subject, cell, &report);
        report.stage = Some(Stage::Setup);
        let outcome = contain(|| self.attempt(subject, cell, task, &mut report));
        match outcome.unwrap_or_else(|bug| Err(bug.into())) {
            Ok(()) => (report.status, report.stage) = (Status::Pass, None),
            Err(Stop::Fail(reason)) => {
                (report.status, report.reason) = (Status::Fail, Some(reason))
            }
            Err(Stop::Error(reason)) => {
                let reason = match self.halt() {
                    Some(halt) => {
                        report.stage = None;
                        halt.to_owned()
                    }
                    None => reason,
                };
                (report.status, report.reason) = (Status::Error, Some(reason))
            }
            Err(Stop::Unsupported(reason)) => {
                (report.status, report.stage, report.reason) =
                    (Status::Unsupported, None, Some(reason));
            }
        }
        report.settle_numerics();
        report.stopped_early =
            report.status == Status::Pass && *task.scope(&self.options) != Scope::Whole;
        if report.has_verdict() && task.instead.is_none() {
            let mut at = report.coordinates();
            at.extend(report.setuptools.clone().map(|used| (Axis::Setuptools, used)));
            let expected = subject.subject().config.expected_failure(&at, report.stage);
            report.expected_failure = expected.map(str::to_owned);
            let mark = self.failure_mark(subject, cell);
            // It only orders the next run.
            let _ =
                if report.is_surprise() { files::create(&mark, "") } else { files::remove(&mark) };
        }
        if self.options.fail_fast && report.is_surprise() {
            self.pool.close();
        }
        report.reproduce = Some(self.reproduce(subject, cell, &report));
        report.seconds = (started.elapsed().as_secs_f64() * 10.0).round() / 10.0;
        (self.store.observer)(Event::Finished(&report));
        report
    }

    /// The command that checks this one cell.
    fn reproduce(&self, subject: &dyn Candidate, cell: &Cell, report: &CellReport) -> String {
        let mut argv = subject.arguments();
        let back_end = cell.toolkit.release().map_or(Axis::Cuda, |(axis, _)| axis);
        let at = coordinates(cell, report);
        for axis in Axis::ALL {
            let path =
                cell.releases().find(|(on, _)| *on == axis).and_then(|(_, r)| r.path.as_deref());
            let none = [Axis::Torch, back_end].contains(&axis).then(|| "none".to_owned());
            let value = path.map(text).or(at.get(&axis).map(ToString::to_string)).or(none);
            argv.extend(value.into_iter().flat_map(|value| [format!("--{axis}"), value]));
        }
        if !cell.arch.is_empty() {
            let names: Vec<_> = cell.arch.iter().map(ToString::to_string).collect();
            argv.extend(["--arch".to_owned(), names.join(",")]);
        }
        argv.extend(self.options.arch_ends.then(|| "--arch-ends".to_owned()));
        argv.extend(self.options.sandbox.then(|| "--sandbox".to_owned()));
        argv.extend(self.options.scope.arguments());
        format!("{} {}", self.options.program, shell_line(argv))
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        let Some(limit) = self.cache_limit else { return };
        if !self.cache_has_grown.load(Ordering::Relaxed) || process::interrupted() {
            return;
        }
        match self.cache.close(limit) {
            Ok(Size(0)) => {}
            Ok(freed) => self.store.notice(&format!(
                "freed {freed} to keep the build cache under {limit}; {} sets that",
                cache::LIMIT_VARIABLE
            )),
            Err(error) => self.store.notice(&format!("cannot prune the build cache: {error:#}")),
        }
    }
}

/// The versions that were asked for, with the gcc that was chosen.
fn coordinates(cell: &Cell, report: &CellReport) -> Coordinates {
    let mut at = cell.coordinates();
    at.extend(report.gcc.clone().map(|gcc| (Axis::Gcc, gcc)));
    at
}

/// A name that tells a cell from any other of its run, and suits a folder.
fn id(subject: &dyn Candidate, cell: &Cell, report: &CellReport) -> String {
    let mut parts: Vec<_> =
        coordinates(cell, report).iter().map(|(axis, at)| format!("{axis}{at}")).collect();
    let paths = cell.releases().filter_map(|(_, release)| release.path.as_deref());
    parts.extend(paths.map(|path| files::short_digest(text(path))));
    parts.extend(cell.arch.iter().map(Arch::for_folder));
    parts.extend(subject.tags());
    parts.join("-")
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use kernel_matrix_cells::{CONFIG_FILE, Gcc, Toolkit};

    use super::*;
    use crate::store::Home;

    #[test]
    fn a_bug_of_the_harness_is_an_error_of_each_cell_that_meets_it() {
        let folder = tempfile::tempdir().unwrap();
        let project = folder.path().join("project");
        let config = "[[target]]\nname = 'one'\nsources = ['one.cpp']\n";
        files::create(&project.join(CONFIG_FILE), config).unwrap();
        files::create(&project.join("one.cpp"), "int one;").unwrap();
        let observer = |event: Event<'_>| {
            if let Event::Fetching { name, .. } = event {
                panic!("a slip over {name}");
            }
        };
        let store = Store::new(Home::at(&folder.path().join("cache")).unwrap(), Arc::new(observer));
        let subject = Subject::open(project.to_str(), &store).unwrap();
        let options = Options {
            jobs: None,
            memory: None,
            exact: false,
            sandbox: false,
            fail_fast: false,
            arch_ends: false,
            scope: Scope::Whole,
            out: folder.path().join("out"),
            runner: Runner { program: "false".into(), arguments: Vec::new() },
            program: "kernel-matrix".to_owned(),
        };
        let cells = ["12", "13"].map(|gcc| Cell {
            torch: None,
            toolkit: Toolkit::None,
            gcc: Gcc::Named(gcc.parse().unwrap()),
            python: "3.12".parse().unwrap(),
            glibc: "2.28".parse().unwrap(),
            setuptools: None,
            arch: Vec::new(),
        });

        let reports = Session::new(&store, options).unwrap().check(&subject, &cells);
        assert_eq!(reports.len(), 2);
        for (report, gcc) in reports.iter().zip(["gcc-12", "gcc-13"]) {
            let reason = report.reason.as_deref().unwrap();
            assert_eq!(report.status, Status::Error);
            assert!(reason.contains(&format!("a bug in it: a slip over {gcc}")), "{reason}");
        }
    }
}
