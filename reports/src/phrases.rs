//! The phrases that the formats share.

pub(crate) use kernel_matrix_cells::results::phrases::{count, describe, how_many, name, place};
use kernel_matrix_cells::{
    Axis, Cause, Change, Version,
    results::{
        CaseResult, CaseStatus, CellOutcome, CellReport, Diagnostic, Report, TestResult, group,
    },
};

/// The outcome of a cell that [`CellReport::is_starred`], and what its star means.
pub(crate) const STARRED: &str = "pass*";
pub(crate) const STAR_MEANS: &str = "device code or a test was not run";

/// Replaces what would act on a terminal, reorder a line, or make XML ill-formed.
pub(crate) fn visible(text: &str) -> String {
    let acts = |c: char| {
        c.is_control() && c != '\n' && c != '\t'
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    text.replace("\r\n", "\n").replace(acts, "\u{fffd}")
}

/// Keeps a compiler's message or a file name from acting on a terminal or on a CI runner, which
/// obeys a line that begins with `::`, and `##[` anywhere.
pub fn printable(text: &str) -> String {
    let line = |line: &str| match line.trim_start().starts_with("::") {
        true => line.replacen("::", "| ::", 1),
        false => line.to_owned(),
    };
    visible(text).replace("##[", "## [").split_inclusive('\n').map(line).collect()
}

/// At most `most` bytes of `text`, and an ellipsis for the rest.
pub(crate) fn clipped(text: &str, most: usize) -> String {
    match text.floor_char_boundary(most) {
        end if end < text.len() => format!("{}…", &text[..end]),
        _ => text.to_owned(),
    }
}

/// `word` as one word of a shell's command line.
pub(crate) fn shell_word(word: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-+=.,:/@".contains(c);
    match !word.is_empty() && word.chars().all(plain) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

/// The subject, and the shard if the report is of one.
pub(crate) fn title(report: &Report) -> String {
    let shard = report.shard.as_ref().map(|part| format!(", shard {}", part.number));
    format!("{}{}", report.subject, shard.unwrap_or_default())
}

pub(crate) fn totals(report: &Report) -> String {
    let cells = report.counted();
    let starred = cells.iter().filter(|cell| cell.is_starred()).count();
    let totals = group(cells.iter().map(|cell| (cell.outcome(), ())));
    let totals = totals.into_iter().map(|(of, those)| match of {
        CellOutcome::Pass if starred > 0 => format!("{} passed ({starred} {STARRED})", those.len()),
        _ => format!("{} {}", those.len(), of.label()),
    });
    let text =
        format!("{}: {}", count(cells.len(), report.noun()), Vec::from_iter(totals).join(", "));
    text.trim_end_matches(": ").to_owned()
}

/// A cell's back end, or none for a CPU build.
pub(crate) type Toolkit<'a> = Option<(Axis, &'a Version)>;

pub(crate) fn toolkit(cell: &CellReport) -> Toolkit<'_> {
    [Axis::Cuda, Axis::Rocm].into_iter().find_map(|axis| Some((axis, cell.version(axis)?)))
}

pub(crate) fn toolkit_name(toolkit: Toolkit<'_>) -> String {
    toolkit.map_or("cpu".to_owned(), |(axis, version)| format!("{axis} {version}"))
}

/// A message with its place and its source line, as a compiler would print it.
pub(crate) fn excerpt(diagnostic: &Diagnostic) -> String {
    let Diagnostic { file, line, message, source, origin, .. } = diagnostic;
    let at = file.as_ref().map(|file| format!("{}: ", place(file, *line)));
    let source = line.zip(source.as_ref()).map(|(line, text)| format!("\n{line:>5} | {text}"));
    let origin = origin.as_ref().map(|origin| format!("\n  raised in {origin}"));
    [at, Some(message.clone()), source, origin].into_iter().flatten().collect()
}

pub(crate) fn failed_case(case: &CaseResult) -> String {
    let CaseResult { kernel, case, executor, reason, .. } = case;
    format!("{kernel} {case} on {executor}: {}", reason.as_deref().unwrap_or("it failed"))
}

pub(crate) fn case_outcome(status: CaseStatus) -> &'static str {
    match status {
        CaseStatus::Pass => "passed",
        CaseStatus::Fail => "FAILED",
        CaseStatus::NotRun => "not run",
    }
}

/// A line for each executor and outcome: how many cases, and on what or why not.
pub fn numerics_lines<'a>(cases: impl IntoIterator<Item = &'a CaseResult>) -> Vec<String> {
    let keyed = cases.into_iter().map(|case| {
        let detail = if case.status == CaseStatus::NotRun { &case.reason } else { &case.device };
        ((case.executor, case_outcome(case.status), detail.as_deref()), ())
    });
    let line = |((executor, word, detail), cases): ((_, _, Option<&str>), Vec<()>)| {
        let detail = detail.map(|detail| format!(" ({detail})")).unwrap_or_default();
        printable(&format!("{executor}: {} {word}{detail}", count(cases.len(), "case")))
    };
    group(keyed).into_iter().map(line).collect()
}

/// The failed test that a cause is about, as it ended in the cause's own cell.
pub(crate) fn cause_test<'a>(cause: &Cause, cell: &'a CellReport) -> Option<&'a TestResult> {
    cell.test(cause.test.as_ref()?)
}

pub(crate) fn cause_headline(cause: &Cause) -> String {
    let culprit = |change: &Change| match (&change.last_good, &change.fixed_in) {
        (None, Some(fixed)) => format!("{} before {fixed}", change.axis),
        _ => format!("{} {}", change.axis, change.first_bad),
    };
    let culprits: Vec<_> = cause.axes.iter().map(culprit).collect();
    match culprits.len() {
        0 if cause.cleared.is_empty() => "fails here, and no other version was tried".to_owned(),
        0 => "fails on every version tried".to_owned(),
        1 => format!("broken by {}", culprits[0]),
        _ if cause.confounded => {
            format!("broken by {}, which changed together", culprits.join(" or "))
        }
        _ => format!("broken by {} together", culprits.join(" and ")),
    }
}

pub(crate) fn cause_details(cause: &Cause) -> Vec<String> {
    let test = cause.test.iter().map(|test| format!("the test that fails: {test}"));
    test.chain(cause_releases(cause)).collect()
}

/// Where the failure begins and ends on each axis, and the axes that play no part.
pub(crate) fn cause_releases(cause: &Cause) -> Vec<String> {
    let change = |change: &Change| {
        let Change { axis, first_bad, last_bad, .. } = change;
        let mut line = match &change.last_good {
            Some(good) => format!("{axis}: last good {good}, first bad {first_bad}"),
            None => format!("{axis}: bad as far back as {first_bad}"),
        };
        match &change.fixed_in {
            Some(fixed) => line += &format!("; last bad {last_bad}, fixed in {fixed}"),
            None if last_bad != first_bad => line += &format!("; still bad in {last_bad}"),
            None => {}
        }
        if !change.undecided.is_empty() {
            line += &format!(" (no verdict on {})", change.undecided.join(", "));
        }
        line
    };
    let cleared = cause.cleared.iter().map(|span| {
        format!(
            "{} plays no part: it fails the same way with {} and {}",
            span.axis, span.from, span.to
        )
    });
    cause.axes.iter().map(change).chain(cleared).collect()
}
