//! Runs nvcc's steps in its place, so that each pass is cached and one more architecture compiles
//! only that one.

mod namespace;
mod pass_cache;
mod plan;

use std::{
    path::Path,
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

use anyhow::{Result, anyhow, ensure};

use self::{
    pass_cache::Found,
    plan::{Kind, MAKES_MODULE_ID, Step},
};
pub(super) use self::{
    pass_cache::{NewEntry, PassCache},
    plan::Plan,
};
use super::execute::{Executor, Streams};
use crate::sys::{
    panics::contain,
    process::{Exit, Finished},
};

/// What came of some steps.
pub(super) struct Ran {
    pub(super) streams: Streams,
    /// Each pass, and whether it was reused, for the log.
    pub(super) passes: Vec<String>,
    /// To be stored once the toolchains are known to be sound.
    pub(super) entries: Vec<NewEntry>,
}

impl Ran {
    pub(super) fn of(streams: Streams) -> Self {
        Self { streams, passes: Vec::new(), entries: Vec::new() }
    }

    fn printing(output: String) -> Self {
        Self::of((Vec::new(), Finished { exit: Exit::Code(0), output }))
    }
}

/// Runs the steps side by side, and gives what nvcc would: their output in order, up to the first
/// that fails. The preprocessors have run already, and `printed` has what each of them printed.
pub(super) fn run(
    plan: &Plan,
    printed: &[String],
    cwd: &Path,
    executor: Executor<'_>,
    cache: &PassCache<'_>,
) -> Result<Ran> {
    let results: Vec<OnceLock<Result<Ran>>> = plan.steps.iter().map(|_| OnceLock::new()).collect();
    let first_failure = AtomicUsize::new(usize::MAX);
    let run_at = |index: usize| {
        let step = &plan.steps[index];
        for (_, result) in plan.steps[..index].iter().zip(&results).filter(|(s, _)| step.needs(s)) {
            result.wait();
        }
        let is_abandoned = || first_failure.load(SeqCst) < index || (executor.is_abandoned)();
        let rank = executor.rank.saturating_sub(index as u64);
        let result = contain(|| {
            ensure!(!is_abandoned(), "the run was stopped");
            run_step(
                plan,
                step,
                cwd,
                Executor { rank, is_abandoned: &is_abandoned, ..executor },
                cache,
            )
        });
        let result = result.and_then(|result| result);
        if !result.as_ref().is_ok_and(|ran| ran.streams.1.succeeded()) {
            first_failure.fetch_min(index, SeqCst);
        }
        result
    };
    thread::scope(|scope| {
        let mut printed = printed.iter().cloned();
        for (index, (step, result)) in plan.steps.iter().zip(&results).enumerate() {
            if step.preprocessed().is_some() {
                result.get_or_init(|| Ok(Ran::printing(printed.next().unwrap_or_default())));
            } else {
                scope.spawn(move || drop(result.set(run_at(index))));
            }
        }
    });

    let mut all = Ran::printing(plan.warnings.clone());
    for result in results {
        let ran = result.into_inner().ok_or_else(|| anyhow!("a step of nvcc's was not run"))??;
        let (stdout, finished) = ran.streams;
        all.streams.0.extend(stdout);
        all.streams.1.output += &finished.output;
        all.streams.1.exit = finished.exit;
        all.passes.extend(ran.passes);
        all.entries.extend(ran.entries);
        if !finished.succeeded() {
            break;
        }
    }
    Ok(all)
}

fn run_step(
    plan: &Plan,
    step: &Step,
    cwd: &Path,
    executor: Executor<'_>,
    cache: &PassCache<'_>,
) -> Result<Ran> {
    let Kind::Pass(pass) = &step.kind else {
        return Ok(Ran::of(executor.shell(&step.line, cwd, &plan.env)?));
    };
    let slot = cache.slot(pass, &plan.namespace)?;
    let line = match slot.load() {
        Found::Outputs(output) => {
            return Ok(Ran {
                passes: vec![format!("{} reused", pass.name)],
                ..Ran::printing(output)
            });
        }
        Found::ModuleId => step.line.replacen(&format!(" {MAKES_MODULE_ID} "), " ", 1),
        Found::Nothing => step.line.clone(),
    };
    let streams = executor.shell(&line, cwd, &plan.env)?;
    let entries = slot.entries(&streams).unwrap_or_default();
    Ok(Ran { streams, passes: vec![format!("{} ran", pass.name)], entries })
}
