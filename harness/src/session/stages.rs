//! The stages of one cell, in order: its own build, and then each check.

use std::collections::BTreeSet;

use kernel_matrix_cells::{Stage, results::Coverage};

use super::{Options, Task, containment, coverage, dead_ends, progress::Progress};
use crate::{
    cell::{IntegrityGuard, Workspace},
    checks::{Check, Import, Numerics, Tests, numerics},
    compile::{BuildCache, BuildOptions, Builder, Record, Scope, likely_cause},
    frontends::{Built, Frontend},
    sys::{failure_classifier, files, stop::Stop},
};

/// One cell on its way through the stages.
pub(super) struct Stages<'a> {
    pub(super) frontend: &'a dyn Frontend,
    pub(super) options: &'a Options,
    pub(super) cache: Option<BuildCache<'a>>,
    pub(super) task: Task<'a>,
    pub(super) progress: &'a mut Progress,
}

impl Stages<'_> {
    pub(super) fn run(mut self, workspace: &Workspace<'_>) -> Result<(), Stop> {
        self.progress.enter(workspace, Stage::Setup);
        files::clear(&workspace.folder)?;
        let guard = IntegrityGuard::watch(workspace)?;
        self.progress.findings.notes.extend(containment::note(workspace));
        let outcome = self.build_and_check(workspace, &guard);
        let outcome = outcome.map_err(|stop| containment::explain(workspace, stop, self.progress));
        self.reject_if_unsound(workspace, &guard, &outcome)?;
        match outcome {
            Err(Stop::Fail(reason)) => {
                Err(self.frontend.explain(reason, &mut self.progress.findings))
            }
            outcome => outcome,
        }
    }

    fn build_and_check(
        &mut self,
        workspace: &Workspace<'_>,
        guard: &IntegrityGuard,
    ) -> Result<(), Stop> {
        files::clear(&workspace.scratch())?;
        let linked = workspace.folder.join(Workspace::LINKED);
        workspace.subject.copy_to(&workspace.sources(), &linked, workspace.out)?;
        let options = BuildOptions {
            cache: self.cache,
            scope: self.task.scope(self.options),
            arch_ends: self.options.arch_ends,
            suspects: self.task.suspects,
            instrument: &|command| numerics::keep_device_code(workspace, command),
            annotate: &|command| numerics::add_notes(workspace, command),
        };
        let builder = Builder::new(workspace, guard, options)?;
        let outcome = self.run_with(&builder);
        if let Err(Stop::Fail(_)) = outcome {
            likely_cause::explain(&builder, self.progress.stage, &mut self.progress.findings);
        }
        outcome
    }

    fn run_with(&mut self, builder: &Builder<'_>) -> Result<(), Stop> {
        let workspace = builder.workspace;
        let built = self.progress.take(self.frontend.build(builder));
        self.note_commands(builder);
        let built = built.map_err(|stop| dead_ends::explain(builder, stop, self.progress));
        if *builder.options.scope != Scope::Whole {
            return self.finish_in_part(builder, built);
        }
        let built = built?;
        if let Some(instead) = self.task.instead {
            return self.progress.take(instead.run(builder, &built));
        }
        // A package may compile only when it is first called, as its tests will.
        let is_lazy = builder.records().is_empty() && Tests.applies(workspace, &built);
        if !is_lazy {
            coverage::require_code(builder, &built, &self.progress.findings)?;
        }
        self.progress.findings.notes.extend(built.no_links.map(str::to_owned));

        self.check(&Import, builder, &built)?;
        let numerics = self.check(&Numerics { runner: &self.options.runner }, builder, &built);
        let stage = self.progress.stage;
        let tests = self.check(&Tests, builder, &built);
        if is_lazy {
            self.note_commands(builder);
            // Tests that fail for want of what the build left out say nothing of the toolchain.
            if tests.is_ok() || builder.records().is_empty() {
                coverage::require_code(builder, &built, &self.progress.findings)
                    .inspect_err(|_| self.progress.stage = Some(Stage::Setup))?;
            }
        }
        // Neither may hide the other's failures, which outrank any error.
        match (numerics, tests) {
            (Ok(()), tests) => tests,
            (Err(Stop::Error(why)), tests @ Err(Stop::Fail(_))) => {
                self.progress.stages.insert(Stage::Numerics, Coverage::Partial);
                self.progress.findings.notes.push(why);
                tests
            }
            (Err(stop), _) => {
                self.progress.stage = stage;
                Err(stop)
            }
        }
    }

    fn check(
        &mut self,
        check: &dyn Check,
        builder: &Builder<'_>,
        built: &Built,
    ) -> Result<(), Stop> {
        if !check.applies(builder.workspace, built) {
            return Ok(());
        }
        self.progress.enter(builder.workspace, check.stage());
        self.progress.take(check.run(builder, built))
    }

    /// Notes the stages that the build's commands went through, and their architectures.
    fn note_commands(&mut self, builder: &Builder<'_>) {
        let (toolchain, mut records) = (builder.workspace.toolchain, builder.records());
        let progress = &mut *self.progress;
        let compiles = records.iter().filter(|record| record.command.source().is_some());
        let names: BTreeSet<_> =
            compiles.flat_map(|record| record.command.architectures()).collect();
        progress.arch = names.into_iter().map(str::to_owned).collect();

        records.retain(|record| !record.is_skipped());
        let coverage = |is_partial| if is_partial { Coverage::Partial } else { Coverage::Full };
        if records.iter().any(|record| record.command.source().is_some()) {
            let is_partial =
                toolchain.is_assembled_rocm() || *builder.options.scope != Scope::Whole;
            progress.stages.insert(Stage::Compile, coverage(is_partial));
        }
        if records.iter().any(|record| record.command.links()) {
            progress.stages.insert(Stage::Link, coverage(toolchain.derived_torch));
        }
        let left_out = Vec::from_iter(builder.left_out_architectures()).join(", ");
        if !left_out.is_empty() {
            progress.stages.insert(Stage::Setup, Coverage::Partial);
            progress.findings.notes.push(format!("--arch-ends left {left_out} unchecked"));
        }
    }

    /// The end of a cell in which some sources gave way to empty objects, so that no check can follow.
    fn finish_in_part(
        &mut self,
        builder: &Builder<'_>,
        built: Result<Built, Stop>,
    ) -> Result<(), Stop> {
        let is_compilers = matches!(self.progress.stage, Some(Stage::Compile | Stage::Link));
        match built {
            Ok(built) => coverage::require_code(builder, &built, &self.progress.findings)?,
            Err(Stop::Fail(reason))
                if !is_compilers && builder.records().iter().any(Record::is_skipped) =>
            {
                self.progress.findings.retain_diagnostics(|found| found.unit.is_some());
                self.progress.findings.notes.push(format!(
                    "the build may have more sources, as it could not go on without what was left out: {reason}"
                ));
                coverage::require_gpu_command(builder, &self.progress.findings)?;
            }
            Err(stop) => return Err(stop),
        }
        self.progress.stages.insert(Stage::Setup, Coverage::Partial);
        let note = coverage::scope_note(builder, &self.progress.arch)?;
        self.progress.findings.notes.push(note);
        Ok(())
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
        // A script may give up in its own words once a program of its has met a fault. One that
        // the reason quotes has been judged already.
        if let (None, Err(Stop::Fail(reason)), Some(Stage::Setup)) =
            (&fault, outcome, self.progress.stage)
        {
            fault = failure_classifier::sign_of_fault(&workspace.paths.shorten(findings.log()))
                .filter(|sign| !reason.contains(sign));
        }
        let Some(fault) = fault else { return Ok(()) };
        findings.retain_diagnostics(|_| false);
        findings.modules.clear();
        findings.numerics.clear();
        findings.tests.clear();
        findings.unlaunched_kernels.clear();
        findings.waivers.clear();
        findings.codegen.clear();
        (findings.device_build, findings.case_build) = (None, None);
        files::remove(&numerics::snapshots::outputs_folder(workspace.out, &workspace.id))?;
        Err(Stop::Error(fault))
    }
}
