//! The stages of checking one cell: setup, compile, link, import and numerics.

mod arch_ends;
mod audit;
mod build;
mod capture;
mod compile;
pub(crate) mod database;
mod diagnostics;
mod footing;
pub(crate) mod gaps;
mod import;
mod numerics;
mod patterns;
mod places;
mod plan;
mod recall;
mod targets;
mod uncopied;

use std::{
    collections::HashMap,
    fmt::Write as _,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use kernel_matrix_cells::{Axis, Cell, Stage};
use kernel_matrix_reports::{CellReport, Coverage, Diagnostic};

use self::{
    compile::Part,
    footing::Footing,
    places::{Places, normalize},
    plan::Plan,
    recall::Looks,
};
use crate::{
    Event, Runner, Store, Subject,
    cache::{Cache, Key},
    files, limits,
    pool::Pool,
    subject::Build,
    toolchain::{Environment, Toolchain},
};

/// The copy of the subject in a cell's folder, named so that no `../src` can mean it.
const COPY: &str = "subject";
/// Beside it, the copies of folders that the subject only has links to.
const LINKED: &str = "linked";
const DEFAULT_LIMIT: Duration = Duration::from_secs(3600);

/// Why a cell goes no further.
#[derive(Debug)]
pub(crate) enum Stop {
    /// The subject is at fault.
    Fail(String),
    /// The cell could not be checked. Any error of the harness itself is one of these.
    Error(String),
    Unsupported(String),
}

impl<E: Into<anyhow::Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Error(format!("{:#}", error.into()))
    }
}

/// What all the cells of a run share.
pub(crate) struct Shared<'a> {
    pub(crate) subject: &'a Subject,
    /// Sources to compile before the others, which are left alone if one of these fails.
    pub(crate) suspects: &'a [String],
    pub(crate) store: &'a Store,
    /// Every compiler runs here, so its size bounds the load on the machine.
    pub(crate) pool: &'a Pool,
    /// None in an exact run, which takes no shortcut either.
    pub(crate) cache: Option<&'a Cache>,
    pub(crate) arch_ends: bool,
    pub(crate) runner: &'a Runner,
    /// The report's folder.
    pub(crate) out: &'a Path,
}

/// One cell on its way through the stages.
pub(crate) struct Job<'a> {
    shared: &'a Shared<'a>,
    cell: &'a Cell,
    toolchain: &'a Toolchain,
    /// The cell's own folder under `builds/`.
    folder: PathBuf,
    places: Places,
    report: &'a mut CellReport,
    log: String,
    /// What each command printed, by the file that it wrote.
    printed: HashMap<PathBuf, String>,
    /// The toolchains, if the cache is used.
    parts: Option<Vec<Part>>,
    /// The key of the cell's whole result, if it can have one.
    key: Option<Key>,
    /// What the build has looked at besides, for as long as all that is known.
    looks: Option<Looks>,
    /// Whether a command could not be checked, though another's failure may outrank that.
    had_error: bool,
    /// There once the cell has a folder.
    footing: Option<Arc<Footing>>,
}

impl<'a> Job<'a> {
    /// Checks a cell in `folder`, and fills in `report` as far as it gets.
    pub(crate) fn run(
        shared: &'a Shared<'a>,
        cell: &'a Cell,
        toolchain: &'a Toolchain,
        folder: PathBuf,
        report: &'a mut CellReport,
    ) -> Result<(), Stop> {
        let mut labels = toolchain.labels();
        labels.push(("<build>".to_owned(), folder.clone()));
        let places = Places::new(folder.join(COPY), labels);
        let (log, printed, parts, key, had_error) = Default::default();
        let looks = Some(Looks::new());
        let mut job = Self {
            shared,
            cell,
            toolchain,
            folder,
            places,
            report,
            log,
            printed,
            parts,
            key,
            looks,
            had_error,
            footing: None,
        };
        job.parts = job.fingerprints();
        job.key = job.cell_key();
        let outcome = job.recall().unwrap_or_else(|| {
            let outcome = job.stages();
            let outcome = job.vouch(outcome);
            job.remember(&outcome);
            outcome
        });
        let log = format!("cells/{}/log.txt", job.report.id);
        files::write_atomically(&shared.out.join(&log), &job.log)?;
        job.report.log = Some(log);
        // A folder is kept only where there is a command to run again.
        outcome.and_then(|()| Ok(files::remove(&job.folder)?))
    }

    fn stages(&mut self) -> Result<(), Stop> {
        self.enter(Stage::Setup);
        files::clear(&self.folder)?;
        self.take_footing()?;
        files::clear(&self.scratch())?;
        self.shared.subject.copy_to(&self.sources(), &self.folder.join(LINKED), self.shared.out)?;
        // The subject may have been edited while it was copied.
        self.key = self.cell_key().filter(|key| Some(key) == self.key.as_ref());
        let mut plan = match &self.shared.subject.build {
            Build::SetupPy => self.capture("setup.py".as_ref(), &[])?,
            Build::Targets => self.plan_targets()?,
            Build::Database(database) => self.plan_database(database)?,
        };
        self.audit(&plan)?;
        if self.shared.arch_ends {
            self.keep_arch_ends(&mut plan);
        }
        self.report.arch = plan.architectures();
        self.keep_device_code(&mut plan)?;

        self.enter(Stage::Compile);
        let cut = self.compile(&plan)?;
        if let Build::Database(_) = self.shared.subject.build {
            let note = "compile_commands.json has no link commands, so link and import did not run";
            self.report.notes.push(note.to_owned());
            return self.numerics(&plan, false);
        }
        let compiled = self.report.clone();
        match self.load(&plan) {
            // Objects that a shortcut made may need symbols that the real ones do not.
            Err(_) if !cut.is_empty() && !self.shared.pool.is_closed() => {
                *self.report = compiled;
                self.enter(Stage::Compile);
                self.confirm(&plan, cut)?;
                self.load(&plan)
            }
            outcome => outcome,
        }?;
        self.numerics(&plan, true)
    }

    fn load(&mut self, plan: &Plan) -> Result<(), Stop> {
        self.enter(Stage::Link);
        self.link(plan)?;
        self.enter(Stage::Import);
        self.import(plan)
    }

    fn enter(&mut self, stage: Stage) {
        self.report.stage = Some(stage);
        self.report.stages.insert(stage, Coverage::Full);
        self.write_log(&format!("== {stage}"), "");
        (self.shared.store.observer)(Event::Entered { cell: &self.report.id, stage });
    }

    /// Records that the present stage checks less than a real build does.
    fn partial(&mut self, note: Option<String>) {
        self.report.stages.extend(self.report.stage.map(|stage| (stage, Coverage::Partial)));
        self.report.notes.extend(note);
    }

    fn diagnose(&mut self, diagnostic: Diagnostic) {
        let same = |old: &Diagnostic| {
            (&old.file, old.line, &old.message)
                == (&diagnostic.file, diagnostic.line, &diagnostic.message)
        };
        if !self.report.diagnostics.iter().any(same) {
            self.report.diagnostics.push(diagnostic);
        }
    }

    fn write_log(&mut self, heading: &str, output: &str) {
        let output = if self.log.len() > limits::LOG_BYTES { "[...]\n" } else { output };
        // Writing to a string cannot fail.
        let _ = write!(self.log, "{heading}\n{output}");
    }

    /// The cell's copy of the subject.
    fn sources(&self) -> PathBuf {
        self.folder.join(COPY)
    }

    /// The folder of `setup.py` or the configuration, in the copy.
    fn project(&self) -> PathBuf {
        normalize(&self.sources().join(&self.shared.subject.project))
    }

    fn scratch(&self) -> PathBuf {
        self.folder.join("tmp")
    }

    fn environment(&self) -> Environment {
        let mut environment = self.toolchain.environment(&self.scratch());
        environment.extend(self.shared.subject.config.build.env.clone());
        environment
    }

    fn limit(&self) -> Duration {
        let seconds = self.shared.subject.config.build.timeout;
        seconds.map_or(DEFAULT_LIMIT, |seconds| Duration::from_secs(seconds.get()))
    }

    /// Whether this is a ROCm cell whose toolkit or PyTorch the store pieced together.
    fn assembled_rocm(&self) -> bool {
        let gpu = self.toolchain.gpu.as_ref();
        self.toolchain.derived_torch || gpu.is_some_and(|g| g.axis == Axis::Rocm && g.from_store)
    }
}
