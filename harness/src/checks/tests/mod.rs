//! The test stage: the subject's own tests run in its copy, on the emulated GPU.

mod cards;
mod ctest;
mod excuse;
mod gpu_log;
mod in_place;
mod meson;
mod pytest;
mod recipe;
mod results;
mod run;
mod setup;
mod shell;
mod suites;
mod user_command;

use std::{collections::BTreeSet, sync::Mutex};

use anyhow::Result;
use kernel_matrix_cells::{
    Arch, Stage,
    results::{TestResult, TestStatus},
};
use lazy_regex::regex_is_match;

pub use self::user_command::Ended;
pub(crate) use self::user_command::UserCommand;
use self::{
    results::SuiteResults,
    run::{Found, Run},
    suites::{Runner, Suite},
};
use super::{Check, faults, import::demangle, numerics};
use crate::{
    cell::{Findings, Outcome, Workspace},
    compile::Builder,
    frontends::Built,
    sys::{events::TestCounts, files, stop::Stop},
    toolchain::Environment,
};

pub(crate) struct Tests;

impl Check for Tests {
    fn stage(&self) -> Stage {
        Stage::Test
    }

    fn applies(&self, workspace: &Workspace<'_>, built: &Built) -> bool {
        match &built.package {
            Some(package) => !package.tests().is_empty(),
            None => workspace.subject.tests.covers(workspace.cell),
        }
    }

    fn run(&self, builder: &Builder<'_>, built: &Built) -> Outcome<()> {
        Outcome::of(|findings| check(builder, built, findings))
    }
}

/// The suites of one cell, as they run.
struct CellTests<'a> {
    builder: &'a Builder<'a>,
    environment: Environment,
    counts: Mutex<TestCounts>,
    /// The mangled names of the kernels that were launched.
    launched: BTreeSet<String>,
    errors: Vec<String>,
}

fn check(builder: &Builder<'_>, built: &Built, findings: &mut Findings) -> Result<(), Stop> {
    let workspace = builder.workspace;
    if let Some(why) = workspace.toolchain.why_no_tests() {
        findings.partial(format!("the tests were not run, as {why}"));
        return Ok(());
    }
    let suites = suites::of(workspace, built)?;
    if suites.is_empty() && !workspace.subject.tests.discovers {
        findings.partial("no tests were run, as each [[test]] has an `arch` that the cell lacks");
        return Ok(());
    } else if suites.is_empty() {
        return Err(Stop::Error(
            "the project has no tests of pytest, unittest, CTest or Meson; say how its tests are \
             run with --test-command, or in a [[test]] table"
                .to_owned(),
        ));
    }
    let mut environment = setup::prepare(workspace, built, &suites, findings)?;
    let _tmpdir = setup::shorten_tmpdir(&mut environment)?;
    let (counts, launched, errors) = Default::default();
    let mut tests = CellTests { builder, environment, counts, launched, errors };
    for suite in &suites {
        // An error must not hide another suite's failure.
        match tests.run_suite(suite, findings) {
            Err(Stop::Error(why)) => tests.errors.push(why),
            other => other?,
        }
    }
    // CI has no GPU, so a recipe's tests are not meant to reach its kernels.
    if workspace.toolchain.gpu.is_some() && built.package.is_none() {
        tests.note_kernels(findings)?;
    }
    tests.verdict(findings)
}

impl CellTests<'_> {
    fn run_suite(&mut self, suite: &Suite<'_>, findings: &mut Findings) -> Result<(), Stop> {
        let (workspace, name) = (self.builder.workspace, &suite.table.name);
        if let Runner::Meson(tree) = &suite.runner {
            // A test's program need not be among the default targets.
            let mut ninja = workspace.build_command("ninja")?;
            ninja.arg("meson-test-prereq").current_dir(tree);
            self.builder.run("ninja meson-test-prereq", &mut ninja, findings)?.checked()?;
        }
        let (cards, mut results) = (cards::of(self.builder, &suite.table), SuiteResults::default());
        let mut has_verdict = false;
        for card in &cards {
            let label = card.as_ref().map(|card| card.to_string().replace("+PTX", ""));
            let place = label.as_ref().map_or("no GPU".to_owned(), |at| format!("emulated {at}"));
            findings.write_log(&format!("# {name} on {place}"), "");
            if !findings.tested_on.contains(&place) {
                findings.tested_on.push(place);
            }
            let mut found = self.run_on(suite, card.as_ref(), findings)?;
            for (heading, output) in &found.output {
                findings.write_log(heading, output);
            }
            findings.external.is_incomplete |= found.is_unrepeatable;
            found.caveats.drain(..).for_each(|caveat| findings.partial(caveat));
            self.launched.append(&mut found.kernels);
            self.errors.append(&mut found.errors);
            let decides = |status| matches!(status, TestStatus::Pass | TestStatus::Fail);
            has_verdict |= found.tests.iter().any(|test| decides(test.status));
            results.add(workspace, found, (name, label.as_deref(), cards.len() > 1), findings);
        }
        let first = findings.tests.len();
        results.append_to(&mut findings.tests);
        if has_verdict || matches!(suite.runner, Runner::Recipe(_)) {
            return Ok(());
        }
        let why = match findings.tests[first..].iter().min_by_key(|test| test.status) {
            None => "it has no tests".to_owned(),
            Some(TestResult { name, status, reason, .. }) => {
                let reason =
                    reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
                format!("no test passed or failed; {name} is {status}{reason}")
            }
        };
        Err(Stop::Error(format!("`{name}` checked nothing: {why}")))
    }

    fn run_on(
        &self,
        suite: &Suite<'_>,
        card: Option<&Arch>,
        findings: &mut Findings,
    ) -> Result<Found, Stop> {
        let (builder, workspace) = (self.builder, self.builder.workspace);
        let folder = workspace.folder.join("tests");
        files::clear(&folder)?;
        let mut environment = self.environment.clone();
        environment.extend(workspace.emulated_gpu(card));
        let run = Run {
            builder,
            workspace,
            name: &suite.table.name,
            environment,
            folder,
            limit: workspace.subject.tests.timeout(&suite.table),
            counts: &self.counts,
            found: Mutex::default(),
        };
        let ended = builder.serve_tests(findings, || match &suite.runner {
            Runner::Shell => shell::run(&run, &suite.table.command),
            Runner::Ctest(tree, arguments) => ctest::run(&run, tree, arguments),
            Runner::Meson(tree) => meson::run(&run, tree),
            Runner::Recipe(package) => recipe::run(&run, package),
        });
        let mut found = std::mem::take(&mut *run.found());
        if let Err(Stop::Error(why)) = ended {
            // A test may have failed only because its compile could not be checked.
            let has_compiled = findings.had_error;
            found.tests.retain(|test| !has_compiled || test.status != TestStatus::Fail);
            found.errors.push(why);
        }
        Ok(found)
    }

    fn note_kernels(&self, findings: &mut Findings) -> Result<()> {
        if findings.tests.is_empty() {
            return Ok(());
        } else if self.launched.is_empty() {
            findings.partial("no test launched a kernel");
        } else {
            faults::list_waivers(self.builder.workspace, findings);
        }
        let compiled = numerics::kernels(self.builder.workspace, &self.builder.records())?;
        let unlaunched = compiled.iter().filter(|(symbol, _)| !self.launched.contains(symbol));
        let mut names: BTreeSet<_> = unlaunched.map(|(symbol, _)| demangle(symbol)).collect();
        // Their headers make kernels for every size of input, and one that is only ever queried.
        names.retain(|name| !regex_is_match!(r"^(void )?(cub|thrust)::", name));
        findings.unlaunched_kernels = names.into_iter().collect();
        Ok(())
    }

    fn verdict(self, findings: &mut Findings) -> Result<(), Stop> {
        let count = |status| findings.tests.iter().filter(|test| test.status == status).count();
        let (failed, not_run) = (count(TestStatus::Fail), count(TestStatus::NotRun));
        let total = findings.tests.len();
        if not_run > 0 {
            findings.partial(format!("{not_run} of {total} tests were not run"));
        }
        let error = self.errors.first().map(|why| self.builder.workspace.paths.shorten(why));
        if failed == 0 {
            return error.map_or(Ok(()), |why| Err(Stop::Error(why)));
        }
        // A test may draw random numbers, and whoever runs it again wants to see it run.
        findings.external.is_incomplete = true;
        findings.notes.extend(error);
        Err(Stop::Fail(format!("{failed} of {total} tests failed")))
    }
}
