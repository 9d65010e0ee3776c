//! One cell, from its toolchains to its outcome.

use std::{collections::BTreeSet, sync::atomic::Ordering};

use kernel_matrix_cells::{Cell, Stage, results::CellReport};

use super::{
    Candidate, Prepared, Session, Task, cell_cache, id, progress::Progress, stages::Stages,
};
use crate::{
    cell::{PathMapper, PrefixPath, Workspace},
    compile::BuildCache,
    sys::{files, stop::Stop},
    toolchain::Library,
};

impl Session<'_> {
    pub(super) fn attempt(
        &self,
        subject: &dyn Candidate,
        cell: &Cell,
        task: Task<'_>,
        report: &mut CellReport,
    ) -> Result<(), Stop> {
        if let Some(reason) = subject.unsupported_reason(cell) {
            return Err(Stop::Unsupported(reason));
        } else if self.halt().is_some() {
            return Err(Stop::Error(String::new()));
        }
        report.variants = subject.variants(cell);
        // A cell gets the large parts of a toolkit only once its build has asked for them.
        let (blank, mut libraries) = (report.clone(), BTreeSet::new());
        loop {
            let had = Vec::from_iter(libraries.iter().copied());
            let outcome = self.attempt_with(subject, cell, task, (&had, &mut libraries), report);
            if libraries.len() == had.len() || !matches!(outcome, Err(Stop::Error(_))) {
                return outcome;
            }
            *report = blank.clone();
        }
    }

    fn attempt_with(
        &self,
        subject: &dyn Candidate,
        cell: &Cell,
        task: Task<'_>,
        (libraries, wanted): (&[Library], &mut BTreeSet<Library>),
        report: &mut CellReport,
    ) -> Result<(), Stop> {
        let mut progress = Progress::default();
        let prepared = progress.take(subject.prepare(self.store, cell, libraries));
        let prepared = prepared.inspect_err(|_| progress.write_into(report))?;
        let toolchain = &prepared.toolchain;
        report.gcc = Some(toolchain.gcc_version.clone());
        report.id = id(subject, cell, report);
        if task.instead.is_some() {
            report.id += Workspace::RUN_SUFFIX;
        }
        report.notes = [&toolchain.notes[..], &prepared.notes].concat();
        report.toolchain_notes.clone_from(&toolchain.notes);

        let builds = self.builds(subject);
        let _lock = files::lock(&builds.join(format!("{}.lock", report.id)), || {
            self.store.notice(&format!("waiting for another run to finish {}", report.id));
        })?;
        let folder = builds.join(&report.id);
        let mut labels = toolchain.labels();
        labels.extend(
            toolchain
                .labels()
                .iter()
                .filter_map(|(label, at)| Some((label.clone(), self.store.home.behind_link(at)?))),
        );
        labels.extend(
            toolchain
                .gpu
                .iter()
                .map(|gpu| (format!("<{}>", gpu.axis), folder.join(gpu.axis.to_string()))),
        );
        labels.extend(PrefixPath::ALL.map(|at| (at.variable().to_owned(), at.below(&folder))));
        labels.push(("<build>".to_owned(), folder.clone()));
        let has_tests = prepared.subject.tests.covers(cell) || prepared.frontend.has_tests();
        let workspace = Workspace {
            id: report.id.clone(),
            cell,
            subject: &prepared.subject,
            toolchain,
            store: self.store,
            pool: &self.pool,
            out: &self.options.out,
            original: if prepared.is_throwaway { None } else { Some(&prepared.subject.root) },
            toolchains: toolchain.folders(),
            object_stores: Default::default(),
            paths: PathMapper::new(folder.join(Workspace::COPY), labels),
            is_sandboxed: self.options.sandbox,
            runs_kernels: (task.instead.is_some() || has_tests)
                && toolchain.why_no_tests().is_none(),
            folder,
        };
        let (outcome, log) = self.load_or_build(&workspace, &prepared, task, wanted, report);
        let log_file = format!("cells/{}/log.txt", report.id);
        files::write_atomically(&self.options.out.join(&log_file), log)?;
        report.log = Some(log_file);
        // A recipe's prefixes are large, and only a compiler's command has a use for them.
        if !matches!(report.stage, Some(Stage::Compile | Stage::Link)) {
            files::remove_each(&workspace.folder, &PrefixPath::FOLDERS)?;
        }
        outcome?;
        // A folder is kept only where there is a command to run again.
        Ok(files::remove(&workspace.folder)?)
    }

    /// The outcome of a cell and its log, from an earlier run if nothing has changed since.
    fn load_or_build(
        &self,
        workspace: &Workspace<'_>,
        prepared: &Prepared,
        task: Task<'_>,
        wanted: &mut BTreeSet<Library>,
        report: &mut CellReport,
    ) -> (Result<(), Stop>, String) {
        let (frontend, options) = (&*prepared.frontend, &self.options);
        let parts =
            if options.exact { None } else { cell_cache::fingerprints(&self.cache, workspace) };
        let cache = parts.as_deref().map(|parts| BuildCache { cache: &self.cache, parts });
        let result_key = |workspace: &Workspace<'_>| {
            if !frontend.has_known_inputs() || !task.suspects.is_empty() || task.instead.is_some() {
                return None;
            }
            cell_cache::result_key(cache?, workspace, (options.arch_ends, task.scope(options)))
        };
        let key = result_key(workspace);
        if let Some(record) =
            key.as_ref().and_then(|key| cell_cache::load(&self.cache, key, workspace))
        {
            *report = record.report;
            return (record.failure.map_or(Ok(()), |reason| Err(Stop::Fail(reason))), record.log);
        }

        let mut progress = Progress::default();
        let outcome =
            Stages { frontend, options, cache, task, progress: &mut progress }.run(workspace);
        progress.write_into(report);
        wanted.extend(&progress.findings.wanted);
        if report.work.compiled > 0 || outcome.is_err() || key.is_some() {
            self.cache_has_grown.store(true, Ordering::Relaxed);
        }
        // The subject may have been edited while it was copied.
        if let Some(key) = key.filter(|key| result_key(workspace).as_ref() == Some(key)) {
            // A result that cannot be kept is only built again.
            let _ = cell_cache::store(
                &self.cache,
                &key,
                workspace,
                (report, &progress.findings),
                &outcome,
            );
        }
        (outcome, progress.findings.log().to_owned())
    }
}
