//! A run as plain text for a terminal.

mod causes;
mod grid;

use std::{
    collections::BTreeSet,
    fmt::{self, Write},
};

use kernel_matrix_cells::Axis;

pub use self::causes::bug_report;
use crate::{
    CaseResult, CaseStatus, CellReport, Diagnostic, Report, Severity, Status,
    findings::{Finding, findings, group},
};

/// The report holds every message; the terminal shows this many of each kind.
const MOST_SHOWN: usize = 10;

/// Warnings, what was left unchecked, and errors, each once; then the grid, causes and totals.
pub fn summary(report: &Report) -> String {
    let mut out = String::new();
    write_summary(&mut out, report).expect("writing to a string cannot fail");
    printable(&out)
}

/// One line for a finished cell.
pub fn cell_line(cell: &CellReport) -> String {
    printable(&format!("{:<14} {} ({:.0} s)", outcome(cell), name(cell), cell.seconds))
}

/// A line for each executor and outcome: how many cases, and on what or why not.
pub fn numerics_lines<'a>(cases: impl IntoIterator<Item = &'a CaseResult>) -> Vec<String> {
    let keyed = cases.into_iter().map(|case| {
        let (word, detail) = match case.status {
            CaseStatus::Pass => ("passed", case.device.as_deref()),
            CaseStatus::Fail => ("FAILED", case.device.as_deref()),
            CaseStatus::NotRun => ("not run", case.reason.as_deref()),
        };
        ((case.executor, word, detail), ())
    });
    let line = |((executor, word, detail), cases): ((_, _, Option<&str>), Vec<()>)| {
        let detail = detail.map(|detail| format!(" ({detail})")).unwrap_or_default();
        printable(&format!("{executor}: {} {word}{detail}", count(cases.len(), "case")))
    };
    group(keyed).into_iter().map(line).collect()
}

/// Keeps control characters in a compiler's message or a file name from acting on the terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}

fn write_summary(out: &mut String, report: &Report) -> fmt::Result {
    let foreseen = |cell: &&CellReport| cell.status == Status::Fail && !cell.is_surprise();
    let all = findings(report.cells.iter().filter(|cell| !foreseen(cell)));
    let (errors, warnings): (Vec<_>, Vec<_>) =
        all.iter().partition(|f| f.diagnostic.severity == Severity::Error);
    write_warnings(out, &warnings)?;
    causes::write_deprecations(out, report)?;
    report.notes.iter().try_for_each(|note| writeln!(out, "note: {note}\n"))?;
    write_remarks(out, report)?;
    write_errors(out, &errors)?;
    write_failed_cases(out, report)?;
    writeln!(out, "{}", report.subject)?;
    grid::write(out, &report.cells)?;
    writeln!(out)?;
    for cell in &report.cells {
        for variant in &cell.variants {
            writeln!(out, "{:<14} {variant}", outcome(cell))?;
        }
    }
    causes::write_causes(out, report)?;
    causes::write_supported(out, &report.cells)?;
    for line in numerics_lines(report.cells.iter().flat_map(|cell| &cell.numerics)) {
        writeln!(out, "numerics on {line}")?;
    }
    let totals = group(report.cells.iter().map(|cell| (standing(cell), ())));
    let totals: Vec<_> = totals.iter().map(|(word, all)| format!("{} {word}", all.len())).collect();
    writeln!(out, "{}: {}", count(report.cells.len(), "cell"), totals.join(", "))
}

fn write_errors(out: &mut String, errors: &[&Finding<'_>]) -> fmt::Result {
    for Finding { diagnostic, cells } in errors.iter().take(MOST_SHOWN) {
        write_error(out, diagnostic)?;
        writeln!(out, "  in {}", describe(cells))?;
        if let Some(command) = &cells[0].reproduce {
            writeln!(out, "  reproduce: {command}")?;
        }
        if let Some(script) = &diagnostic.script {
            writeln!(out, "  that one command: {script}")?;
        }
        writeln!(out)?;
    }
    write_rest(out, errors.len())
}

fn write_error(out: &mut String, error: &Diagnostic) -> fmt::Result {
    writeln!(out, "error: {}", error.message)?;
    write_places(out, &[(error.file.as_deref(), error.line, error.source.as_deref())])?;
    error.origin.iter().try_for_each(|origin| writeln!(out, "  raised in {origin}"))
}

/// Each wording once, with the places that it is about.
fn write_warnings(out: &mut String, warnings: &[&Finding<'_>]) -> fmt::Result {
    let plain = warnings.iter().map(|finding| finding.diagnostic).filter(|d| !d.is_deprecation());
    let wordings =
        group(plain.map(|d| (&d.message, (d.file.as_deref(), d.line, d.source.as_deref()))));
    for (message, places) in wordings.iter().take(MOST_SHOWN) {
        writeln!(out, "warning: {message}")?;
        write_places(out, places)?;
        writeln!(out)?;
    }
    write_rest(out, wordings.len())
}

/// A file, a line, and its text.
type Place<'a> = (Option<&'a str>, Option<u32>, Option<&'a str>);

/// The first place with its source line, and the others by name.
fn write_places(out: &mut String, places: &[Place<'_>]) -> fmt::Result {
    let at = |line: Option<u32>| line.map(|line| format!(":{line}")).unwrap_or_default();
    let [(Some(file), line, source), others @ ..] = places else { return Ok(()) };
    writeln!(out, "  --> {file}{}", at(*line))?;
    if let (Some(line), Some(source)) = (line, source) {
        writeln!(out, "  {line:>4} | {source}")?;
    }
    for (file, mut lines) in
        group(others.iter().filter_map(|(file, line, _)| Some(((*file)?, (*line)?))))
    {
        lines.sort_unstable();
        let lines: Vec<_> = lines.iter().map(u32::to_string).collect();
        writeln!(out, "  also {file}:{}", lines.join(", "))?;
    }
    Ok(())
}

fn write_failed_cases(out: &mut String, report: &Report) -> fmt::Result {
    let failed = report.cells.iter().filter(|cell| cell.is_surprise()).flat_map(|cell| {
        let cases = cell.numerics.iter().filter(|case| case.status == CaseStatus::Fail);
        cases.map(move |case| ((&case.kernel, &case.case, case.executor), (&case.reason, cell)))
    });
    let failed = group(failed);
    for ((kernel, case, executor), members) in failed.iter().take(MOST_SHOWN) {
        let reason = members[0].0.as_deref().unwrap_or_default();
        let cells: Vec<_> = members.iter().map(|(_, cell)| *cell).collect();
        writeln!(
            out,
            "error: {kernel} {case} on {executor}: {reason}\n  in {}\n",
            describe(&cells)
        )?;
    }
    write_rest(out, failed.len())
}

fn write_rest(out: &mut String, total: usize) -> fmt::Result {
    match total.saturating_sub(MOST_SHOWN) {
        0 => Ok(()),
        rest => writeln!(out, "and {rest} more like these, in report.json\n"),
    }
}

/// Why cells did not simply pass, and where they differ from a real installation.
fn write_remarks(out: &mut String, report: &Report) -> fmt::Result {
    let remarks = report.cells.iter().flat_map(|cell| {
        let explained = cell.status == Status::Fail && cell.expected_failure.is_none();
        let why = match cell.status {
            Status::Pass | Status::Fail => &cell.expected_failure,
            Status::Unsupported | Status::Error => &cell.reason,
        };
        let why = why.iter().filter(move |_| !explained).map(|why| (standing(cell), why));
        why.chain(cell.notes.iter().map(|note| ("note", note))).map(move |remark| (remark, cell))
    });
    let mut remarks = group(remarks);
    remarks.sort_by_key(|((label, _), _)| !["note", "unsupported"].contains(label));
    for ((label, text), cells) in &remarks {
        writeln!(out, "{label}: {text}\n  in {}", describe(cells))?;
    }
    if remarks.is_empty() { Ok(()) } else { writeln!(out) }
}

fn standing(cell: &CellReport) -> &'static str {
    match (cell.status, cell.is_surprise()) {
        (Status::Pass, false) => "passed",
        (Status::Pass, true) => "expected to fail, but passed",
        (Status::Fail, false) => "failed as expected",
        (Status::Fail, true) => "failed",
        (Status::Unsupported, _) => "unsupported",
        (Status::Error, _) => "could not be checked",
    }
}

/// A cell's entry in the grid.
fn outcome(cell: &CellReport) -> String {
    let stage = cell.stage.map(|stage| format!(":{stage}")).unwrap_or_default();
    match (cell.status, cell.is_surprise()) {
        (Status::Pass, false) => "pass".to_owned(),
        (Status::Pass, true) => "XPASS".to_owned(),
        (Status::Fail, false) => format!("xfail{stage}"),
        (Status::Fail, true) => format!("FAIL{stage}"),
        (Status::Unsupported, _) => "-".to_owned(),
        (Status::Error, _) => format!("ERROR{stage}"),
    }
}

pub(crate) fn name(cell: &CellReport) -> String {
    versions(&[cell], ", ")
}

/// The versions that a set of cells spans.
pub(crate) fn describe(cells: &[&CellReport]) -> String {
    format!("{}: {}", count(cells.len(), "cell"), versions(cells, "; "))
}

fn versions(cells: &[&CellReport], separator: &str) -> String {
    let axis = |axis| {
        let all: BTreeSet<_> = cells.iter().filter_map(|cell| cell.version(axis)).collect();
        let all: Vec<_> = all.iter().map(ToString::to_string).collect();
        match all.as_slice() {
            [] => None,
            [first, _, _, _, .., last] => Some(format!("{axis} {first} to {last}")),
            few => Some(format!("{axis} {}", few.join(", "))),
        }
    };
    let shown = [Axis::Torch, Axis::Cuda, Axis::Rocm, Axis::Gcc];
    shown.into_iter().filter_map(axis).collect::<Vec<_>>().join(separator)
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
