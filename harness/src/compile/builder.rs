//! The compile and link stages.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use kernel_matrix_cells::results::{Diagnostic, Severity};

use super::{
    BuildCache,
    compiler::{CompileProvenance, Compiler, produce, rank},
    diagnostics::{self, Message, Place},
    lenders::lenders,
    plan::{Plan, Step},
};
use crate::{
    cell::{Findings, IntegrityGuard, Workspace, external_paths::ExternalPaths},
    sys::{
        failure_classifier,
        files::{self, text},
        pool::{Pool, URGENT, parallel_map},
        process::{Finished, shell_line},
        stop::Stop,
    },
};

/// The log has every message; the report has this many of one command's.
const MOST_MESSAGES: usize = 200;

/// Runs a plan's commands in a cell.
pub(crate) struct Builder<'a> {
    workspace: &'a Workspace<'a>,
    /// None in an exact run, which takes no shortcut either.
    cache: Option<(BuildCache<'a>, &'a IntegrityGuard)>,
    findings: &'a mut Findings,
    /// What each command printed, by the file that it wrote.
    pub(crate) printed: HashMap<PathBuf, String>,
}

impl<'a> Builder<'a> {
    pub(crate) fn new(workspace: &'a Workspace<'a>, findings: &'a mut Findings) -> Self {
        Self { workspace, cache: None, findings, printed: HashMap::new() }
    }

    pub(crate) fn with_cache(
        self,
        cache: Option<BuildCache<'a>>,
        guard: &'a IntegrityGuard,
    ) -> Self {
        Self { cache: cache.map(|cache| (cache, guard)), ..self }
    }

    fn compiler(&self, plan: &Plan) -> Result<Option<Compiler<'a>>> {
        match self.cache {
            Some((cache, guard)) => Compiler::new(self.workspace, cache, guard, plan),
            None => Ok(None),
        }
    }

    /// Compiles every source, even after one has failed, so that one run shows all the errors.
    /// The `suspects` go first, and the others are left alone if one of them fails. Returns the
    /// steps that took a shortcut.
    pub(crate) fn compile<'p>(
        &mut self,
        plan: &'p Plan,
        suspects: &[String],
    ) -> Result<Vec<&'p Step>, Stop> {
        self.findings.is_partial |= self.workspace.toolchain.is_assembled_rocm();
        let suspected = |step: &&Step| {
            step.unit(&self.workspace.paths).is_some_and(|unit| suspects.contains(&unit))
        };
        let (first, rest) = plan.steps().filter(|step| step.source.is_some()).partition(suspected);
        let compiler = self.compiler(plan)?;
        if compiler.as_ref().is_none_or(|compiler| compiler.links_outside) {
            self.findings.external.is_incomplete = true;
        }
        let mut cut = self.compile_each(compiler.as_ref(), first, true)?;
        cut.extend(self.compile_each(compiler.as_ref(), rest, true)?);
        let unoptimised = cut.iter().filter(|(_, provenance)| provenance.is_unoptimised());
        let lenders = lenders(plan, &unoptimised.map(|(step, _)| *step).collect::<Vec<_>>())?;
        let is_lender = |step: &&Step| lenders.iter().any(|lender| lender.output == step.output);
        let (lenders, cut) = cut.into_iter().map(|(step, _)| step).partition(is_lender);
        self.confirm(plan, lenders)?;
        Ok(cut)
    }

    /// Compiles again, exactly, the steps that took a shortcut.
    pub(crate) fn confirm(&mut self, plan: &Plan, steps: Vec<&Step>) -> Result<(), Stop> {
        if steps.is_empty() {
            return Ok(());
        }
        self.findings.work.confirmed += steps.len() as u32;
        self.compile_each(self.compiler(plan)?.as_ref(), steps, false).map(drop)
    }

    /// Returns the steps that took a shortcut.
    fn compile_each<'p>(
        &mut self,
        compiler: Option<&Compiler<'_>>,
        steps: Vec<&'p Step>,
        may_cut: bool,
    ) -> Result<Vec<(&'p Step, CompileProvenance)>, Stop> {
        let (pool, limit) = (self.workspace.pool, self.workspace.limit());
        let tasks: Vec<_> = steps.iter().map(|s| (*s, may_cut && !s.is_measured)).collect();
        // Some wait for another's result, so there are more threads than slots.
        let results = parallel_map(
            &tasks,
            4 * pool.size,
            |(step, _)| rank(step),
            |(step, may_cut)| match compiler {
                Some(compiler) => compiler.compile(step, *may_cut),
                None => Ok((produce(pool, step, rank(step), limit)?, CompileProvenance::default())),
            },
        );
        let (mut cut, mut finished) = (Vec::new(), Vec::new());
        for (step, result) in steps.into_iter().zip(results) {
            let remark =
                result.as_ref().map_or(String::new(), |(_, provenance)| provenance.remark());
            let result = result.map(|(finished, provenance)| {
                self.count(&provenance);
                cut.extend((!provenance.shortcuts.is_empty()).then_some((step, provenance)));
                finished
            });
            finished.push((step, remark, result));
        }
        self.judge_all(finished).map(|()| cut)
    }

    fn count(&mut self, provenance: &CompileProvenance) {
        let work = &mut self.findings.work;
        *(if provenance.is_reused { &mut work.reused } else { &mut work.compiled }) += 1;
        work.confirmed += u32::from(provenance.is_confirmed);
        work.shortcuts.extend(provenance.shortcuts.clone());
        self.findings.external.is_incomplete |= !provenance.is_closed;
    }

    pub(crate) fn link(&mut self, plan: &Plan) -> Result<(), Stop> {
        self.findings.is_partial |= self.workspace.toolchain.derived_torch;
        let chains =
            plan.artifacts.iter().map(|a| a.steps.iter().filter(|s| s.source.is_none()).collect());
        self.run_chains(chains.collect())
    }

    /// Runs chains side by side, and the steps of each in order until one fails.
    pub(crate) fn run_chains(&mut self, chains: Vec<Vec<&Step>>) -> Result<(), Stop> {
        let (pool, limit) = (self.workspace.pool, self.workspace.limit());
        let results =
            parallel_map(&chains, pool.size, |_| 0, |chain| run_chain(pool, chain, limit));
        let results = results.into_iter().flatten();
        self.judge_all(results.map(|(step, result)| (step, String::new(), result)).collect())
    }

    /// Takes each step with a remark for the log.
    fn judge_all(&mut self, results: Vec<(&Step, String, Result<Finished>)>) -> Result<(), Stop> {
        let judge =
            |(step, remark, result): (_, String, _)| self.judge(step, &remark, result).err();
        let mut stops: Vec<_> = results.into_iter().filter_map(judge).collect();
        self.findings.had_error |= stops.iter().any(|stop| !matches!(stop, Stop::Fail(_)));
        // A fault of the subject stands, whatever else could not be checked.
        stops.sort_by_key(|stop| !matches!(stop, Stop::Fail(_)));
        stops.into_iter().next().map_or(Ok(()), Err)
    }

    /// Runs a step of the harness's own, whose failure says nothing about the subject.
    pub(crate) fn run_helper(&mut self, step: &Step) -> Result<()> {
        let limit = self.workspace.limit();
        let finished = produce(self.workspace.pool, step, URGENT, limit)?;
        self.findings.write_log(&format!("$ {}", step.command.line()), &finished.output);
        finished.checked().map(drop)
    }

    fn judge(&mut self, step: &Step, remark: &str, result: Result<Finished>) -> Result<(), Stop> {
        let what = match step.unit(&self.workspace.paths) {
            Some(source) => format!("compiling {source}"),
            None => format!("linking {}", step.output.file_name().unwrap_or_default().display()),
        };
        let output = result.as_ref().map_or("", |finished| &finished.output);
        self.findings.write_log(&format!("{remark}$ {}", step.command.line()), output);
        let finished = result.with_context(|| format!("{what} did not finish"))?;

        self.printed.insert(step.output.clone(), finished.output.clone());

        let messages = diagnostics::parse(&finished.output);
        let found = messages.into_iter().filter_map(|message| self.diagnostic(message, &step.cwd));
        let (mut errors, mut warnings): (Vec<_>, Vec<_>) =
            found.partition(|d| d.severity == Severity::Error);
        errors.truncate(MOST_MESSAGES);
        warnings.truncate(MOST_MESSAGES);
        warnings.into_iter().for_each(|warning| self.findings.diagnose(warning));
        if finished.succeeded() {
            let wrote = step.output.metadata().is_ok_and(|output| output.len() > 0);
            return wrote.then_some(()).ok_or_else(|| Stop::Error(format!("{what} wrote nothing")));
        }
        if let Some(fault) = failure_classifier::machine_fault(&finished) {
            return Err(Stop::Error(format!("{what}: {}", self.workspace.paths.shorten(&fault))));
        }
        self.check_includes(step, &diagnostics::parse(&finished.output))?;
        if let Some(part) = errors.iter().find_map(|error| self.gap(error)) {
            return Err(Stop::Error(format!(
                "{what} needs `{part}` as a full installation has it; name one by path to check this"
            )));
        }

        let script = self
            .workspace
            .folder
            .join(format!("rerun-{}.sh", files::short_digest(step.command.line())));
        files::create(&script, step.script())?;
        if errors.is_empty() {
            errors.push(Diagnostic::new(
                Severity::Error,
                self.workspace.paths.shorten(&finished.tail()),
            ));
        }
        for error in errors {
            let script = Some(shell_line(["sh", &text(&script)]));
            self.findings.diagnose(Diagnostic {
                script,
                unit: step.unit(&self.workspace.paths),
                ..error
            });
        }
        Err(Stop::Fail(format!("{what} failed")))
    }

    /// A header that a command missed may be one that the user has, and the copy lacks.
    fn check_includes(&mut self, step: &Step, messages: &[Message]) -> Result<(), Stop> {
        let mut paths = Vec::new();
        for message in messages {
            let Some(name) = failure_classifier::missing_name(&message.text) else { continue };
            let includer = message.place.as_ref().map(|place| step.cwd.join(&place.file));
            let beside = includer.as_deref().and_then(Path::parent).map(Path::to_owned);
            let folders =
                beside.into_iter().chain([step.cwd.clone()]).chain(step.include_folders());
            paths.extend(folders.map(|folder| folder.join(name)));
        }
        ExternalPaths::new(self.workspace, self.findings).check_missing(paths)
    }

    /// The part of a full installation that an error misses.
    fn gap<'d>(&self, error: &'d Diagnostic) -> Option<&'d str> {
        let toolchain = self.workspace.toolchain;
        if toolchain.is_assembled_rocm()
            && let Some(part) = failure_classifier::missing_in_rocm(error)
        {
            return Some(part);
        }
        let from_store = toolchain.gpu.as_ref().is_some_and(|gpu| gpu.from_store);
        if from_store { failure_classifier::missing_part(error) } else { None }
    }

    /// Places a message in the subject's own code where that led to it. Other warnings are dropped.
    fn diagnostic(&self, message: Message, cwd: &Path) -> Option<Diagnostic> {
        let mut diagnostic =
            Diagnostic::new(message.severity, self.workspace.paths.shorten(&message.text));
        let Some(raised) = &message.place else { return Some(diagnostic) };
        let is_own = |place: &&Place| self.workspace.paths.is_own(&cwd.join(&place.file));
        let follows_trail =
            message.severity == Severity::Error || message.text.contains("deprecated");
        let trail = if follows_trail { &message.trail[..] } else { &[] };
        let place = match [raised].into_iter().chain(trail).find(is_own) {
            Some(own) => own,
            None if message.severity == Severity::Error => raised,
            None => return None,
        };
        if place != raised {
            let file = self
                .workspace
                .paths
                .shorten(&text(&self.workspace.paths.original(&cwd.join(&raised.file))));
            diagnostic.origin = Some(format!("{file}:{}", raised.line.unwrap_or(0)));
        }
        diagnostic.column = place.column;
        self.workspace.paths.locate(&mut diagnostic, &cwd.join(&place.file), place.line);
        Some(diagnostic)
    }
}

fn run_chain<'s>(
    pool: &Pool,
    chain: &[&'s Step],
    limit: Duration,
) -> Vec<(&'s Step, Result<Finished>)> {
    let mut results = Vec::new();
    for step in chain {
        let result = produce(pool, step, URGENT, limit);
        let succeeded = result.as_ref().is_ok_and(Finished::succeeded);
        results.push((*step, result));
        if !succeeded {
            break;
        }
    }
    results
}
