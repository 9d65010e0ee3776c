//! What a user would do next. That is never the command that has just failed.

use kernel_matrix_cells::{
    Cause, Stage,
    results::{
        CaseStatus, CellOutcome, CellReport, DEFAULT_OUT, Executor, Report, Status, Verdict,
    },
};

use crate::phrases::{name, printable, shell_word};

/// A command line with a comment that says what it is for. `out` is the report's folder, unless
/// that is the default one.
pub fn next_command(report: &Report, program: &str, out: Option<&str>) -> String {
    let logs = out.unwrap_or(DEFAULT_OUT);
    let folder = out.map(|out| format!(" {}", shell_word(out))).unwrap_or_default();
    let out = out.map(|_| format!(" --out{folder}")).unwrap_or_default();
    let own = |arguments: String, why| (format!("{program} {arguments}"), why);
    let any = |test: fn(&CellReport) -> bool| report.cells.iter().any(test);

    let (command, why) = if !report.shard_problems.is_empty() {
        ("gather the report of each shard, once".to_owned(), "the errors above say which are amiss")
    } else if any(|cell| !cell.pending_snapshots.is_empty()) {
        own(format!("review{out}"), "accept or reject snapshots; add --import for a run from CI")
    } else if report.shard.is_some() {
        own("merge SHARD...".to_owned(), "with the folder of every shard, once all have run")
    } else if let Some(advice) = about_a_cell(report, program, logs) {
        advice
    } else if report.feedstocks.is_empty() && report.verdict() == Verdict::Incomplete {
        own("toolchains available".to_owned(), "choose other releases from these")
    } else if !report.feedstocks.is_empty() {
        own(format!("report{folder} --format markdown"), "the comment for the pull request")
    } else if any(awaits_a_gpu) {
        own(format!("bundle{folder}"), "pack the device code for a machine with a GPU")
    } else {
        own(format!("report{folder} --format support"), "a table for your README")
    };
    printable(&format!("{command}  # {why}"))
}

fn awaits_a_gpu(cell: &CellReport) -> bool {
    let mut cases = cell.numerics.iter().filter(|case| case.status == CaseStatus::NotRun);
    (cell.device_build.is_some() || cell.case_build.is_some())
        && cases.any(|case| matches!(case.executor, Executor::Cuda | Executor::Hip))
}

fn about_a_cell(report: &Report, program: &str, logs: &str) -> Option<(String, &'static str)> {
    let failure = report.explained().into_iter().find_map(|explained| {
        let cell = explained.cells.into_iter().find(|cell| report.breaks(cell))?;
        Some((cell, explained.cause))
    });
    if let Some((cell, cause)) = failure {
        let again = whole(cell)?;
        if cell.feedstock.is_some() {
            return about_a_variant(&again, cell, cause).or_else(|| read_log(cell, logs));
        }
        let (command, again, why) = match (is_named(cause), cell.stage) {
            (false, _) | (_, Some(Stage::Numerics)) => {
                ("blame", again, "search the releases for the one at fault")
            }
            (true, Some(Stage::Test)) => {
                ("run", again, "debug the test in a shell of the failing cell")
            }
            (true, _) => ("fix", with_last_good(again, cause), "look for a patch"),
        };
        return with_command(&again, command)
            .map(|line| (line, why))
            .or_else(|| read_log(cell, logs));
    }
    let worded = |cell, variant| if report.feedstocks.is_empty() { cell } else { variant };
    if let Some(cell) = report.cells.iter().find(|cell| cell.stopped_early) {
        let why = worded("check one cell to the end", "check one variant to the end");
        return Some((whole(cell)?, why));
    }
    let find = |test: &dyn Fn(&CellReport) -> bool| report.cells.iter().find(|cell| test(cell));
    if let Some(cell) = find(&|cell| report.breaks(cell) && cell.status == Status::Pass) {
        return Some((format!("remove the [[expect-fail]] of {}", name(cell)), "it passes now"));
    }
    let warns = |cell: &CellReport| cell.diagnostics.iter().any(|d| d.is_deprecation());
    if let Some(cell) = find(&warns).filter(|_| report.denied().next().is_some()) {
        return Some((with_command(&whole(cell)?, "fix")?, "replace the deprecated uses"));
    }
    if let Some(cell) = find(&|cell| cell.outcome() == CellOutcome::Error) {
        // Without a log, it did not get its toolchains.
        let doctor = (format!("{program} doctor"), "check this machine and the registries");
        return Some(read_log(cell, logs).unwrap_or(doctor));
    }
    let why = worded("check a cell that was not run", "check a variant that was not run");
    Some((find(&|cell| cell.status == Status::Error)?.reproduce.clone()?, why))
}

/// A fault of the recipe itself has no release to blame, and no patch to the sources fixes it.
fn about_a_variant(
    again: &str,
    cell: &CellReport,
    cause: &Cause,
) -> Option<(String, &'static str)> {
    let is_of_sources = matches!(cell.stage, Some(Stage::Compile | Stage::Link | Stage::Import));
    let (command, why) = match (is_of_sources, is_named(cause)) {
        (false, _) => return None,
        (true, false) => ("blame", "search the releases for the one at fault"),
        (true, true) => ("fix", "look for a patch"),
    };
    Some((with_command(again, command)?, why))
}

fn read_log(cell: &CellReport, logs: &str) -> Option<(String, &'static str)> {
    let file = format!("{}/{}", logs.trim_end_matches('/'), cell.log.as_ref()?);
    Some((format!("less {}", shell_word(&file)), "each command of the build, and its output"))
}

/// The line that checks a cell, with another command in place of `matrix` or `feedstock`.
fn with_command(line: &str, command: &str) -> Option<String> {
    let splits = [" matrix ", " feedstock "].into_iter().filter_map(|own| line.split_once(own));
    let (program, arguments) = splits.min_by_key(|(program, _)| program.len())?;
    Some(format!("{program} {command} {arguments}"))
}

/// Also selects the last good releases, so that a patch is proven on both sides of the breakage.
fn with_last_good(line: String, cause: &Cause) -> String {
    cause.axes.iter().fold(line, |line, change| match &change.last_good {
        Some(good) => {
            let flag = format!(" --{} ", change.axis);
            line.replacen(&flag, &format!("{flag}{good},"), 1)
        }
        None => line,
    })
}

/// The command that checks a cell, without the closing flags that would leave sources out.
fn whole(cell: &CellReport) -> Option<String> {
    let command = cell.reproduce.as_deref()?;
    let end = [" --until ", " --only "].iter().find_map(|flag| command.find(flag));
    Some(command[..end.unwrap_or(command.len())].to_owned())
}

/// Whether the run's own cells show a release that brought the failure in.
fn is_named(cause: &Cause) -> bool {
    !cause.confounded && cause.axes.iter().any(|change| change.last_good.is_some())
}
