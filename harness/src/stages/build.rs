//! The compile and link stages.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result};
use kernel_matrix_reports::{Diagnostic, Severity};

use super::{
    Job, Stop,
    compile::{Compiler, Way, lenders::lenders, produce, rank},
    diagnostics::{self, Message, Place},
    gaps,
    plan::{Plan, Step},
};
use crate::{
    files::{self, text},
    pool::{Pool, URGENT, side_by_side},
    process::{Finished, shell_line},
};

/// The log has every message; the report has this many of one command's.
const MOST_MESSAGES: usize = 200;

impl Job<'_> {
    /// Compiles every source, even after one has failed, so that one run shows all the errors.
    /// Returns the steps that took a shortcut.
    pub(super) fn compile<'p>(&mut self, plan: &'p Plan) -> Result<Vec<&'p Step>, Stop> {
        if self.assembled_rocm() {
            self.partial(None);
        }
        let suspected =
            |step: &&Step| self.unit(step).is_some_and(|unit| self.shared.suspects.contains(&unit));
        let (first, rest) = plan.steps().filter(|step| step.source.is_some()).partition(suspected);
        let compiler = self.compiler(plan)?;
        if compiler.as_ref().is_none_or(|compiler| compiler.links_outside) {
            self.looks = None;
        }
        let mut cut = self.compile_each(compiler.as_ref(), first, true)?;
        cut.extend(self.compile_each(compiler.as_ref(), rest, true)?);
        let unoptimised = cut.iter().filter(|(_, way)| way.is_unoptimised());
        let lenders = lenders(plan, &unoptimised.map(|(step, _)| *step).collect::<Vec<_>>())?;
        let is_lender = |step: &&Step| lenders.iter().any(|lender| lender.output == step.output);
        let (lenders, cut) = cut.into_iter().map(|(step, _)| step).partition(is_lender);
        self.confirm(plan, lenders)?;
        Ok(cut)
    }

    /// Compiles again, exactly, the steps that took a shortcut.
    pub(super) fn confirm(&mut self, plan: &Plan, steps: Vec<&Step>) -> Result<(), Stop> {
        if steps.is_empty() {
            return Ok(());
        }
        self.report.work.confirmed += steps.len() as u32;
        self.compile_each(self.compiler(plan)?.as_ref(), steps, false).map(drop)
    }

    /// Returns the steps that took a shortcut.
    fn compile_each<'p>(
        &mut self,
        compiler: Option<&Compiler<'_>>,
        steps: Vec<&'p Step>,
        may_cut: bool,
    ) -> Result<Vec<(&'p Step, Way)>, Stop> {
        let (pool, limit) = (self.shared.pool, self.limit());
        let tasks: Vec<_> = steps.iter().map(|s| (*s, may_cut && !self.is_measured(s))).collect();
        // Some wait for another's result, so there are more threads than slots.
        let results = side_by_side(
            &tasks,
            4 * pool.size,
            |(step, _)| rank(step),
            |(step, may_cut)| match compiler {
                Some(compiler) => compiler.compile(step, *may_cut),
                None => Ok((produce(pool, step, rank(step), limit)?, Way::default())),
            },
        );
        let (mut cut, mut finished) = (Vec::new(), Vec::new());
        for (step, result) in steps.into_iter().zip(results) {
            let remark = result.as_ref().map_or(String::new(), |(_, way)| way.remark());
            let result = result.map(|(finished, way)| {
                self.count(&way);
                cut.extend((!way.shortcuts.is_empty()).then_some((step, way)));
                finished
            });
            finished.push((step, remark, result));
        }
        self.judge_all(finished).map(|()| cut)
    }

    fn count(&mut self, way: &Way) {
        let work = &mut self.report.work;
        *(if way.is_reused { &mut work.reused } else { &mut work.compiled }) += 1;
        work.confirmed += u32::from(way.is_confirmed);
        work.shortcuts.extend(way.shortcuts.clone());
        work.shortcuts.sort();
        work.shortcuts.dedup();
        self.looks = self.looks.take().filter(|_| way.is_closed);
    }

    pub(super) fn link(&mut self, plan: &Plan) -> Result<(), Stop> {
        if self.toolchain.derived_torch {
            self.partial(None);
        }
        let chains =
            plan.artifacts.iter().map(|a| a.steps.iter().filter(|s| s.source.is_none()).collect());
        self.run_chains(chains.collect())
    }

    /// Runs chains side by side, and the steps of each in order until one fails.
    pub(super) fn run_chains(&mut self, chains: Vec<Vec<&Step>>) -> Result<(), Stop> {
        let (pool, limit) = (self.shared.pool, self.limit());
        let results =
            side_by_side(&chains, pool.size, |_| 0, |chain| run_chain(pool, chain, limit));
        let results = results.into_iter().flatten();
        self.judge_all(results.map(|(step, result)| (step, String::new(), result)).collect())
    }

    /// Takes each step with a remark for the log.
    fn judge_all(&mut self, results: Vec<(&Step, String, Result<Finished>)>) -> Result<(), Stop> {
        let judge =
            |(step, remark, result): (_, String, _)| self.judge(step, &remark, result).err();
        let mut stops: Vec<_> = results.into_iter().filter_map(judge).collect();
        self.had_error |= stops.iter().any(|stop| !matches!(stop, Stop::Fail(_)));
        // A fault of the subject stands, whatever else could not be checked.
        stops.sort_by_key(|stop| !matches!(stop, Stop::Fail(_)));
        stops.into_iter().next().map_or(Ok(()), Err)
    }

    /// Runs a step of the harness's own, whose failure says nothing about the subject.
    pub(super) fn run_helper(&mut self, step: &Step) -> Result<()> {
        let limit = self.limit();
        let finished = produce(self.shared.pool, step, URGENT, limit)?;
        self.write_log(&format!("$ {}", step.command), &finished.output);
        finished.checked().map(drop)
    }

    fn judge(&mut self, step: &Step, remark: &str, result: Result<Finished>) -> Result<(), Stop> {
        let what = match self.unit(step) {
            Some(source) => format!("compiling {source}"),
            None => format!("linking {}", step.output.file_name().unwrap_or_default().display()),
        };
        let output = result.as_ref().map_or("", |finished| &finished.output);
        self.write_log(&format!("{remark}$ {}", step.command), output);
        let finished = result.with_context(|| format!("{what} did not finish"))?;

        self.printed.insert(step.output.clone(), finished.output.clone());

        let messages = diagnostics::parse(&finished.output);
        let found = messages.into_iter().filter_map(|message| self.diagnostic(message, &step.cwd));
        let (mut errors, mut warnings): (Vec<_>, Vec<_>) =
            found.partition(|d| d.severity == Severity::Error);
        errors.truncate(MOST_MESSAGES);
        warnings.truncate(MOST_MESSAGES);
        warnings.into_iter().for_each(|warning| self.diagnose(warning));
        if finished.succeeded() {
            let wrote = step.output.metadata().is_ok_and(|output| output.len() > 0);
            return wrote.then_some(()).ok_or_else(|| Stop::Error(format!("{what} wrote nothing")));
        }
        if let Some(fault) = gaps::machine_fault(&finished) {
            return Err(Stop::Error(format!("{what}: {}", self.places.shorten(&fault))));
        }
        self.check_includes(step, &diagnostics::parse(&finished.output))?;
        if let Some(part) = errors.iter().find_map(|error| self.gap(error)) {
            return Err(Stop::Error(format!(
                "{what} needs `{part}` as a full installation has it; name one by path to check this"
            )));
        }

        let script = self.folder.join(format!("rerun-{}.sh", files::short_digest(&step.command)));
        files::create(&script, step.script())?;
        if errors.is_empty() {
            errors.push(Diagnostic::new(Severity::Error, self.places.shorten(&finished.tail())));
        }
        for error in errors {
            let script = Some(shell_line(["sh", &text(&script)]));
            self.diagnose(Diagnostic { script, unit: self.unit(step), ..error });
        }
        Err(Stop::Fail(format!("{what} failed")))
    }

    /// The name of the source that a step compiles.
    pub(super) fn unit(&self, step: &Step) -> Option<String> {
        Some(self.places.shorten(&text(&self.places.original(step.source.as_ref()?))))
    }

    /// The part of a full installation that an error misses.
    fn gap<'d>(&self, error: &'d Diagnostic) -> Option<&'d str> {
        let from_store = self.toolchain.gpu.as_ref().is_some_and(|gpu| gpu.from_store);
        let in_rocm = gaps::missing_in_rocm(error).filter(|_| self.assembled_rocm());
        in_rocm.or(gaps::missing_part(error).filter(|_| from_store))
    }

    /// Places a message in the subject's own code where that led to it. Other warnings are dropped.
    fn diagnostic(&self, message: Message, cwd: &Path) -> Option<Diagnostic> {
        let mut diagnostic = Diagnostic::new(message.severity, self.places.shorten(&message.text));
        let Some(raised) = &message.place else { return Some(diagnostic) };
        let is_own = |place: &&Place| self.places.is_own(&cwd.join(&place.file));
        let follows_trail =
            message.severity == Severity::Error || message.text.contains("deprecated");
        let trail = message.trail.iter().filter(|_| follows_trail);
        let place = match [raised].into_iter().chain(trail).find(is_own) {
            Some(own) => own,
            None if message.severity == Severity::Error => raised,
            None => return None,
        };
        if place != raised {
            let file = self.places.shorten(&text(&self.places.original(&cwd.join(&raised.file))));
            diagnostic.origin = Some(format!("{file}:{}", raised.line.unwrap_or(0)));
        }
        diagnostic.column = place.column;
        self.places.locate(&mut diagnostic, &cwd.join(&place.file), place.line);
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
