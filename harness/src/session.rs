//! Checks many cells side by side.

use std::{num::NonZero, path::PathBuf, sync::Mutex, thread, time::Instant};

use anyhow::Result;
use fs_err as fs;
use kernel_matrix_cells::{Axis, Cell, Stage};
use kernel_matrix_reports::{CellReport, Status};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{
    Event, Runner, Store, Subject,
    feedstock::{Variant, faults},
    files::{self, text},
    machine,
    process::shell_line,
    stages::{Job, Shared, Stop},
    toolchain::{self, Toolchain},
};

pub struct Options {
    /// How many compilers run at once. By default, what the cores and the memory allow.
    pub jobs: Option<NonZero<usize>>,
    /// The report's folder, which gets each cell's log.
    pub out: PathBuf,
    pub runner: Runner,
    /// The words that start this program, for commands that a user can paste.
    pub program: String,
}

pub struct Session<'a> {
    pub(crate) store: &'a Store,
    options: Options,
    pool: ThreadPool,
}

impl<'a> Session<'a> {
    pub fn new(store: &'a Store, mut options: Options) -> Result<Self> {
        fs::create_dir_all(&options.out)?;
        options.out = fs::canonicalize(&options.out)?;
        let jobs = options.jobs.map_or_else(machine::jobs, NonZero::get);
        Ok(Self { store, options, pool: ThreadPoolBuilder::new().num_threads(jobs).build()? })
    }

    /// The result of each cell, in the order given.
    pub fn check(&self, subject: &Subject, cells: &[Cell]) -> Vec<CellReport> {
        self.check_each(&cells.iter().map(|cell| (subject, cell)).collect::<Vec<_>>())
    }

    /// As [`Self::check`], for cells that each have a subject of their own.
    pub(crate) fn check_each(&self, cells: &[(&Subject, &Cell)]) -> Vec<CellReport> {
        (self.store.observer)(Event::Planned(cells.len()));
        let queue = Mutex::new(cells.iter().copied().enumerate());
        let work = || {
            let next = || queue.lock().ok()?.next();
            let check = |(index, (subject, cell))| (index, self.check_one(subject, cell, &[]));
            std::iter::from_fn(next).map(check).collect::<Vec<_>>()
        };
        // Cells wait on locks and downloads, so they get threads of their own and not the pool's.
        // One more than the pool has keeps it busy while a toolchain is fetched.
        let mut results: Vec<_> = thread::scope(|scope| {
            let workers: Vec<_> =
                (0..=self.pool.current_num_threads()).map(|_| scope.spawn(work)).collect();
            let joined = workers.into_iter().map(|worker| worker.join());
            joined
                .flat_map(|done| done.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });
        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, report)| report).collect()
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
        match self.attempt(subject, cell, suspects, &mut report) {
            Ok(()) => (report.status, report.stage) = (Status::Pass, None),
            Err(Stop::Fail(reason)) => {
                (report.status, report.reason) = (Status::Fail, Some(reason))
            }
            Err(Stop::Error(reason)) => {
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
        let builds = self.store.home.builds().join(files::short_digest(text(&subject.root)));
        let (subject, toolchain) = match (&subject.variant, toolchain::objection(cell)) {
            (Some(variant), _) => variant.prepare(self.store, subject, cell, report)?,
            (None, Some(reason)) => return Err(Stop::Unsupported(reason)),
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
        let Options { runner, out, .. } = &self.options;
        let shared = Shared { subject, suspects, store: self.store, pool: &self.pool, runner, out };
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
