//! The tests that a recipe gives its package. Each runs in a prefix with only the package's `run`
//! requirements and its own.

use std::{process::Command, time::Instant};

use anyhow::Result;
use kernel_matrix_cells::{
    feedstock::{RecipeTest, TestKind},
    results::TestStatus,
};
use lazy_regex::regex_is_match;

use super::{
    excuse::tells_of_no_gpu,
    gpu_log,
    run::{LEAST_STARTUP, Run, Test},
    shell,
};
use crate::{
    frontends::{Package, TestPrefix},
    sys::pool::Lent,
};

pub(super) fn run(run: &Run<'_>, package: &Package) -> Result<()> {
    run.expect(package.tests().len());
    let mut installed = None;
    for wanted in package.tests() {
        let mut test = Test::passed(&wanted.name, Default::default(), Default::default());
        match &wanted.kind {
            TestKind::NotRun(why) => test.set(TestStatus::NotRun, why),
            TestKind::Contents { present, absent, is_strict } => {
                if let Some(file) = package.unnamed_file(present)?.filter(|_| *is_strict) {
                    test.set(TestStatus::Fail, format!("no glob names {}", file.display()));
                }
                check_contents(package, present, absent, &mut test)?
            }
            TestKind::Script(body) => {
                let key = (wanted.section, &wanted.requires);
                if installed.as_ref().is_none_or(|(made_for, _)| *made_for != key) {
                    installed = Some((key, TestPrefix::make(run.workspace, package, wanted)?));
                }
                match installed.as_ref().map(|(_, prefix)| prefix) {
                    Some(Ok(prefix)) => run_script(run, prefix, wanted, body, &mut test)?,
                    Some(Err(why)) => {
                        test.set(TestStatus::Fail, format!("it cannot be installed: {why}"))
                    }
                    None => {}
                }
            }
        }
        run.record(test);
    }
    Ok(())
}

fn check_contents(
    package: &Package,
    present: &[String],
    absent: &[String],
    test: &mut Test,
) -> Result<()> {
    for (globs, is_wanted) in [(present, true), (absent, false)] {
        for glob in globs {
            if package.has(glob)? != is_wanted {
                let has = if is_wanted { "lacks" } else { "has" };
                test.set(TestStatus::Fail, format!("the package {has} {glob}"));
            }
        }
    }
    Ok(())
}

fn run_script(
    run: &Run<'_>,
    prefix: &TestPrefix<'_>,
    wanted: &RecipeTest,
    body: &str,
    test: &mut Test,
) -> Result<()> {
    let mut command = match prefix.command(wanted, body, true)? {
        Ok(command) => command,
        Err(glob) => {
            test.set(TestStatus::Fail, format!("it names the files {glob}, and there are none"));
            return Ok(());
        }
    };
    let log = run.folder.join("command.log");
    // A runtime that was preloaded would hide a `run` requirement that is missing.
    let for_card = run.environment.iter().filter(|(name, _)| *name != "LD_PRELOAD");
    command.envs(for_card).env(gpu_log::VARIABLE, &log);
    let started = Instant::now();
    let ended = execute(run, prefix, &mut command)?;
    let finished = &ended.finished;
    run.write_log(&wanted.name, &finished.output);

    *test = Test::passed(&wanted.name, gpu_log::take(run.workspace, &log, "")?, started.elapsed());
    if run.was_cut_short(test, &ended) {
        return Ok(());
    }
    if finished.succeeded() {
        let may_need_gpu = !test.log.kernels.is_empty() || prefix.links_driver;
        return if may_need_gpu { run_without_gpu(run, prefix, wanted, body) } else { Ok(()) };
    }
    let line = prefix.failed_line(body).filter(|_| body.lines().count() > 1);
    let how = line.map_or(format!("it {}", finished.exit), |line| line.message);
    let downloads = regex_is_match!(
        r"No matching distribution found|Could(n't| not) (resolve host|connect to server)|Failed to connect to \S+ port \d",
        &finished.output
    );
    if downloads && !run.workspace.subject.config.build.network {
        test.set(TestStatus::NotRun, "it downloads, and has no network without --allow-network");
        return Ok(());
    }
    // Neither is an excuse here: the recipe says what its tests have, and CI has no GPU.
    let lacks_module =
        finished.output.contains("No module named") && !finished.output.contains("named 'triton");
    if lacks_module || (run.workspace.toolchain.gpu.is_none() && tells_of_no_gpu(&finished.output))
    {
        test.set(TestStatus::Fail, format!("{how}\n{}", finished.tail()));
    } else {
        shell::fail_with_output(run, test, &how, &finished.output);
    }
    Ok(())
}

fn execute(run: &Run<'_>, prefix: &TestPrefix<'_>, command: &mut Command) -> Result<Lent> {
    prefix.without_sources(|| run.execute(command, run.limit.max(LEAST_STARTUP), &|| false))
}

/// Runs a test again as CI would, to tell whether its pass is owed to the emulated GPU.
fn run_without_gpu(
    run: &Run<'_>,
    prefix: &TestPrefix<'_>,
    wanted: &RecipeTest,
    body: &str,
) -> Result<()> {
    let Ok(mut command) = prefix.command(wanted, body, false)? else { return Ok(()) };
    let finished = execute(run, prefix, &mut command)?.finished;
    run.write_log(&format!("{}, with no GPU", wanted.name), &finished.output);
    if !finished.succeeded() {
        let caveat = format!(
            "the test `{}` passes only with a GPU, and conda-forge's CI has none",
            wanted.name
        );
        run.found().caveats.push(caveat);
    }
    Ok(())
}
