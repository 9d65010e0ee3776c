//! The stages of one cell, in order: setup, compile, link, import and numerics.

use std::collections::BTreeMap;

use kernel_matrix_cells::{
    Stage,
    results::{CellReport, Coverage},
};

use super::Options;
use crate::{
    cell::{Findings, IntegrityGuard, Outcome, Workspace},
    checks::{Built, Check, Import, Numerics, numerics},
    compile::{self, BuildCache, Builder, plan::Plan},
    frontends::Frontend,
    sys::{events::Event, failure_classifier, files, stop::Stop},
};

/// How far a cell has got, and what its stages have found.
#[derive(Clone, Default)]
pub(super) struct Progress {
    stage: Option<Stage>,
    stages: BTreeMap<Stage, Coverage>,
    arch: Vec<String>,
    pub(super) findings: Findings,
}

impl Progress {
    fn enter(&mut self, workspace: &Workspace<'_>, stage: Stage) {
        self.stage = Some(stage);
        self.stages.insert(stage, Coverage::Full);
        self.findings.write_log(&format!("== {stage}"), "");
        (workspace.store.observer)(Event::Entered { cell: &workspace.id, stage });
    }

    /// Keeps what the present stage found, and gives what it made.
    pub(super) fn take<T>(&mut self, Outcome { result, findings }: Outcome<T>) -> Result<T, Stop> {
        if findings.is_partial {
            self.stages.extend(self.stage.map(|stage| (stage, Coverage::Partial)));
        }
        self.findings.extend(findings);
        result
    }

    pub(super) fn write_into(&self, report: &mut CellReport) {
        let found = &self.findings;
        report.stage = self.stage.or(report.stage);
        report.stages.clone_from(&self.stages);
        report.arch.clone_from(&self.arch);
        report.notes.extend(found.notes.clone());
        report.diagnostics = found.diagnostics().to_vec();
        report.numerics.clone_from(&found.numerics);
        report.codegen.clone_from(&found.codegen);
        report.device_build.clone_from(&found.device_build);
        report.case_build.clone_from(&found.case_build);
        report.work.clone_from(&found.work);
    }
}

/// One cell on its way through the stages.
pub(super) struct Stages<'a> {
    pub(super) frontend: &'a dyn Frontend,
    pub(super) options: &'a Options,
    pub(super) cache: Option<BuildCache<'a>>,
    /// Sources to compile before the others, which are left alone if one of these fails.
    pub(super) suspects: &'a [String],
    pub(super) progress: &'a mut Progress,
}

impl Stages<'_> {
    pub(super) fn run(mut self, workspace: &mut Workspace<'_>) -> Result<(), Stop> {
        self.progress.enter(workspace, Stage::Setup);
        files::clear(&workspace.folder)?;
        let guard = IntegrityGuard::watch(workspace)?;
        let (mut outcome, mut unfollowed) = (Ok(()), None);
        match self.set_up(workspace) {
            Ok(plan) => {
                outcome = outcome.and(self.build_and_check(workspace, &guard, &plan));
                unfollowed = plan.unfollowed;
            }
            Err(stop) => outcome = Err(stop),
        }
        self.reject_if_unsound(workspace, &guard, &outcome)?;
        match (outcome, unfollowed) {
            (Ok(()), Some(gap)) => {
                self.progress.stage = Some(Stage::Setup);
                Err(Stop::Error(format!("what was seen builds, but {gap}")))
            }
            (Err(Stop::Fail(reason)), gap) => {
                self.progress.findings.notes.extend(gap);
                Err(self.frontend.explain(reason, &mut self.progress.findings))
            }
            (outcome, _) => outcome,
        }
    }

    fn set_up(&mut self, workspace: &mut Workspace<'_>) -> Result<Plan, Stop> {
        files::clear(&workspace.scratch())?;
        let linked = workspace.folder.join(Workspace::LINKED);
        workspace.subject.copy_to(&workspace.sources(), &linked, workspace.out)?;
        let mut plan = self.progress.take(self.frontend.plan(workspace))?;
        workspace.paths.set_hipified(plan.hipified.clone());
        self.progress.take(Outcome::of(|findings| {
            let leads =
                |program: &_, step: &_| self.frontend.leads_to_compiler(workspace, program, step);
            compile::audit(workspace, &plan, &leads, findings)?;
            if self.options.arch_ends {
                compile::keep_arch_ends(&mut plan, findings);
            }
            Ok(())
        }))?;
        self.progress.arch = plan.architectures();
        numerics::keep_device_code(workspace, &mut plan)?;
        Ok(plan)
    }

    fn build_and_check(
        &mut self,
        workspace: &Workspace<'_>,
        guard: &IntegrityGuard,
        plan: &Plan,
    ) -> Result<(), Stop> {
        self.progress.enter(workspace, Stage::Compile);
        let (cut, printed) = self.progress.take(Outcome::of(|findings| {
            let mut builder = Builder::new(workspace, findings).with_cache(self.cache, guard);
            Ok((builder.compile(plan, self.suspects)?, builder.printed))
        }))?;
        let built = &Built { plan, printed: &printed };
        if let Some(note) = plan.no_links {
            self.progress.findings.notes.push(note.to_owned());
        } else {
            let compiled = self.progress.clone();
            match self.link_and_import(workspace, built) {
                // Objects that a shortcut made may need symbols that the real ones do not.
                Err(_) if !cut.is_empty() && !workspace.pool.is_closed() => {
                    *self.progress = compiled;
                    self.progress.enter(workspace, Stage::Compile);
                    self.progress.take(Outcome::of(|findings| {
                        Builder::new(workspace, findings)
                            .with_cache(self.cache, guard)
                            .confirm(plan, cut)
                    }))?;
                    self.link_and_import(workspace, built)?;
                }
                outcome => outcome?,
            }
        }
        self.check(&Numerics { runner: &self.options.runner }, workspace, built)
    }

    fn link_and_import(
        &mut self,
        workspace: &Workspace<'_>,
        built: &Built<'_>,
    ) -> Result<(), Stop> {
        self.progress.enter(workspace, Stage::Link);
        let linked = Outcome::of(|findings| Builder::new(workspace, findings).link(built.plan));
        self.progress.take(linked)?;
        self.check(&Import, workspace, built)
    }

    fn check(
        &mut self,
        check: &dyn Check,
        workspace: &Workspace<'_>,
        built: &Built<'_>,
    ) -> Result<(), Stop> {
        if !check.applies(workspace, built) {
            return Ok(());
        }
        self.progress.enter(workspace, check.stage());
        self.progress.take(check.run(workspace, built))
    }

    /// An error if what the stages came to may be the machine's doing. Their findings then go.
    fn reject_if_unsound(
        &mut self,
        workspace: &Workspace<'_>,
        guard: &IntegrityGuard,
        outcome: &Result<(), Stop>,
    ) -> Result<(), Stop> {
        let findings = &mut self.progress.findings;
        let mut fault = guard.reject_if_changed().err().map(|error| format!("{error:#}"));
        // A script may give up in its own words once a program of its has met a fault.
        if let (None, Err(Stop::Fail(_)), Some(Stage::Setup)) =
            (&fault, outcome, self.progress.stage)
        {
            fault = failure_classifier::sign_of_fault(&workspace.paths.shorten(findings.log()));
        }
        let Some(fault) = fault else { return Ok(()) };
        findings.retain_diagnostics(|_| false);
        findings.numerics.clear();
        findings.codegen.clear();
        (findings.device_build, findings.case_build) = (None, None);
        files::remove(&numerics::snapshots::outputs_folder(workspace.out, &workspace.id))?;
        Err(Stop::Error(fault))
    }
}
