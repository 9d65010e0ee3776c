//! Checks many cells side by side.

use std::{cmp::Reverse, num::NonZero, path::PathBuf, thread, time::Instant};

use anyhow::Result;
use fs_err as fs;
use kernel_matrix_cells::{Axis, Cell, Stage};
use kernel_matrix_reports::{CellReport, Status};

use crate::{
    Event, Runner, Size, Store, Subject,
    cache::Cache,
    contain,
    feedstock::{Variant, faults},
    files::{self, text},
    pool::{Pool, side_by_side},
    process::{self, shell_line},
    stages::{Job, Shared, Stop},
    toolchain::{self, Toolchain},
};

pub struct Options {
    /// How many compilers run at once. By default, what the cores and the memory allow.
    pub jobs: Option<NonZero<usize>>,
    /// What all the commands together may hold. By default, what is free.
    pub memory: Option<Size>,
    /// Whether every command runs as it is, with no cache and no shortcut.
    pub exact: bool,
    pub fail_fast: bool,
    /// Whether only the lowest and the highest architecture are built.
    pub arch_ends: bool,
    /// The report's folder, which gets each cell's log.
    pub out: PathBuf,
    pub runner: Runner,
    /// The words that start this program, for commands that a user can paste.
    pub program: String,
}

pub struct Session<'a> {
    pub(crate) store: &'a Store,
    options: Options,
    pool: Pool,
    cache: Cache,
}

impl<'a> Session<'a> {
    pub fn new(store: &'a Store, mut options: Options) -> Result<Self> {
        fs::create_dir_all(&options.out)?;
        options.out = fs::canonicalize(&options.out)?;
        let pool = Pool::new(options.jobs.map(NonZero::get), options.memory);
        Ok(Self { store, options, pool, cache: Cache::open(&store.home)? })
    }

    /// The result of each cell, in the order given.
    pub fn check(&self, subject: &Subject, cells: &[Cell]) -> Vec<CellReport> {
        self.check_each(&cells.iter().map(|cell| (subject, cell)).collect::<Vec<_>>())
    }

    /// As [`Self::check`], for cells that each have a subject of their own.
    pub(crate) fn check_each(&self, cells: &[(&Subject, &Cell)]) -> Vec<CellReport> {
        (self.store.observer)(Event::Planned(cells.len()));
        let order = |(subject, cell): &(&Subject, &Cell)| {
            let failed_before = self.failure_mark(subject, cell).exists();
            // Breakages gather at the newest releases.
            let newest = self.options.fail_fast.then(|| cell.coordinates());
            Reverse((failed_before, newest))
        };
        let mut queue: Vec<_> = cells.iter().enumerate().collect();
        queue.sort_by_cached_key(|(_, pair)| order(pair));
        let mut results = thread::scope(|scope| {
            scope.spawn(|| queue.iter().for_each(|(_, (subject, cell))| self.fetch(subject, cell)));
            // Cells wait on locks and downloads, so there is one more than the pool has slots.
            side_by_side(
                &queue,
                self.pool.size + 1,
                |_| 0,
                |(index, (subject, cell))| (*index, self.check_one(subject, cell, &[])),
            )
        });
        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, report)| report).collect()
    }

    /// Fetches a cell's toolchains while earlier cells compile. The cell itself tells of an error.
    fn fetch(&self, subject: &Subject, cell: &Cell) {
        let is_needed = subject.variant.is_none() && toolchain::objection(cell).is_none();
        // A download cannot be stopped halfway, and would hold a fast failure up.
        if is_needed && !self.options.fail_fast && !process::interrupted() {
            let requires = &subject.config.build.requires;
            let _ = contain(|| Toolchain::provision(self.store, cell, requires));
        }
    }

    /// Why no more cells are checked.
    fn halt(&self) -> Option<&'static str> {
        let stopped = self.pool.is_closed().then_some("not run: --fail-fast stopped at a failure");
        process::interrupted().then_some("not run: interrupted").or(stopped)
    }

    fn builds(&self, subject: &Subject) -> PathBuf {
        self.store.home.builds().join(files::short_digest(text(&subject.root)))
    }

    /// A file that is there if the cell failed when it was last checked.
    fn failure_mark(&self, subject: &Subject, cell: &Cell) -> PathBuf {
        self.builds(subject).join(format!("{}.failed", files::short_digest(format!("{cell:?}"))))
    }

    /// Checks one cell, and stops as soon as one of the sources in `suspects` fails to compile.
    pub(crate) fn check_suspects_first(
        &self,
        subject: &Subject,
        cell: &Cell,
        suspects: &[String],
    ) -> CellReport {
        (self.store.observer)(Event::Planned(1));
        self.check_one(subject, cell, suspects)
    }

    fn check_one(&self, subject: &Subject, cell: &Cell, suspects: &[String]) -> CellReport {
        let started = Instant::now();
        let mut report = CellReport { subject: subject.name.clone(), ..CellReport::default() };
        report.set_coordinates(&cell.coordinates());
        report.id = id(subject, cell, &report);
        report.stage = Some(Stage::Setup);
        let outcome = contain(|| self.attempt(subject, cell, suspects, &mut report));
        match outcome.unwrap_or_else(|bug| Err(bug.into())) {
            Ok(()) => (report.status, report.stage) = (Status::Pass, None),
            Err(Stop::Fail(reason)) => {
                (report.status, report.reason) = (Status::Fail, Some(reason))
            }
            Err(Stop::Error(reason)) => {
                report.stage = report.stage.filter(|_| self.halt().is_none());
                let reason = self.halt().map_or(reason, str::to_owned);
                (report.status, report.reason) = (Status::Error, Some(reason))
            }
            Err(Stop::Unsupported(reason)) => {
                (report.status, report.stage, report.reason) =
                    (Status::Unsupported, None, Some(reason));
            }
        }
        report.settle_numerics();
        if matches!(report.status, Status::Pass | Status::Fail) {
            let expected = subject.config.expected_failure(&report.coordinates(), report.stage);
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

    fn attempt(
        &self,
        subject: &Subject,
        cell: &Cell,
        suspects: &[String],
        report: &mut CellReport,
    ) -> Result<(), Stop> {
        let builds = self.builds(subject);
        let (subject, toolchain) = match (&subject.variant, toolchain::objection(cell)) {
            (None, Some(reason)) => return Err(Stop::Unsupported(reason)),
            _ if self.halt().is_some() => return Err(Stop::Error(String::new())),
            (Some(variant), _) => variant.prepare(self.store, subject, cell, report)?,
            (None, None) => {
                let requires = &subject.config.build.requires;
                (subject.clone(), Toolchain::provision(self.store, cell, requires)?)
            }
        };
        let subject = &subject;
        report.gcc = Some(toolchain.gcc_version.clone());
        report.id = id(subject, cell, report);
        report.notes.clone_from(&toolchain.notes);

        let _lock = files::lock(&builds.join(format!("{}.lock", report.id)), || {
            self.store.notice(&format!("waiting for another run to finish {}", report.id));
        })?;
        let Options { ref runner, ref out, exact, arch_ends, .. } = self.options;
        let (store, pool, cache) = (self.store, &self.pool, (!exact).then_some(&self.cache));
        let shared = Shared { subject, suspects, store, pool, cache, arch_ends, runner, out };
        let outcome = Job::run(&shared, cell, &toolchain, builds.join(&report.id), report);
        match &toolchain.packaged {
            Some(packaged) => faults::judge(packaged, outcome, report),
            None => outcome,
        }
    }

    /// The command that checks this one cell.
    fn reproduce(&self, subject: &Subject, cell: &Cell, report: &CellReport) -> String {
        let mut words = vec![subject.variant.as_ref().map_or("matrix", |_| "feedstock").to_owned()];
        words.extend(subject.arguments.clone());
        words.extend(subject.variant.iter().flat_map(Variant::arguments));
        let back_end = cell.toolkit.release().map_or(Axis::Cuda, |(axis, _)| axis);
        for axis in Axis::ALL {
            let path =
                cell.releases().find(|(on, _)| *on == axis).and_then(|(_, r)| r.path.as_deref());
            let none = [Axis::Torch, back_end].contains(&axis).then(|| "none".to_owned());
            let value = path.map(text).or(report.version(axis).map(ToString::to_string)).or(none);
            words.extend(value.into_iter().flat_map(|value| [format!("--{axis}"), value]));
        }
        if !cell.arch.is_empty() {
            let names: Vec<_> = cell.arch.iter().map(ToString::to_string).collect();
            words.extend(["--arch".to_owned(), names.join(",")]);
        }
        words.extend(self.options.arch_ends.then(|| "--arch-ends".to_owned()));
        format!("{} {}", self.options.program, shell_line(words))
    }
}

/// A name that tells a cell from any other of its run, and suits a folder.
fn id(subject: &Subject, cell: &Cell, report: &CellReport) -> String {
    let mut parts: Vec<_> =
        report.coordinates().iter().map(|(axis, at)| format!("{axis}{at}")).collect();
    let paths = cell.releases().filter_map(|(_, release)| release.path.as_deref());
    parts.extend(paths.map(|path| files::short_digest(text(path))));
    parts.extend(cell.arch.iter().map(|arch| arch.to_string().replace('+', "")));
    parts.extend(subject.variant.iter().flat_map(Variant::tags));
    parts.join("-")
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use kernel_matrix_cells::{CONFIG_FILE, Gcc, Toolkit};

    use super::*;
    use crate::Home;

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
            fail_fast: false,
            arch_ends: false,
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
