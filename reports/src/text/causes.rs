//! Causes, supported ranges and deprecations as text.

use std::{
    collections::BTreeMap,
    fmt::{self, Write},
};

use kernel_matrix_cells::{
    Axis, Cause, Version,
    results::{CellReport, Explained, Report, Status, group},
};

use super::{MOST_SHOWN, write_error, write_places, write_rest};
use crate::{
    feedstock::portable,
    markdown::{prose, with_code},
    phrases::{
        cause_details, cause_headline, cause_releases, cause_test, count, name, place, printable,
        toolkit,
    },
    test_summary,
};

/// What `blame` found, in Markdown that reads well as plain text and pastes into a bug report.
pub fn bug_report(report: &Report) -> String {
    let (mut out, report) = (String::new(), &portable(report));
    for cause in &report.causes {
        write_bug_report(&mut out, report, cause).expect("writing to a string cannot fail");
    }
    report.notes.iter().for_each(|note| out += &format!("Note: {note}.\n\n"));
    let built = report.cells.iter().filter(|cell| cell.status != Status::Unsupported).count();
    out += &format!("Found by kernel-matrix {} in {}.\n", report.tool, count(built, "build"));
    printable(&out)
}

fn write_bug_report(out: &mut String, report: &Report, cause: &Cause) -> fmt::Result {
    writeln!(out, "### {}: {}\n", prose(&report.subject), cause_headline(cause))?;
    for line in cause_releases(cause) {
        writeln!(out, "- {line}")?;
    }
    if let Some(cell) = report.cells.iter().find(|cell| cell.id == cause.cell) {
        let stage = cell.stage.map(|stage| stage.to_string()).unwrap_or_default();
        let mut errors = String::new();
        if let Some(test) = cause_test(cause, cell) {
            writeln!(out, "\nWith {}, this test fails:\n", name(cell))?;
            errors = test_summary::in_full(test);
        } else {
            writeln!(out, "\nWith {}, it fails at the {stage} stage:\n", name(cell))?;
            cell.errors_of(cause)
                .into_iter()
                .take(3)
                .try_for_each(|error| write_error(&mut errors, error))?;
        }
        write_block(
            out,
            if errors.is_empty() { cell.reason.as_deref().unwrap_or("") } else { &errors },
        )?;
        writeln!(out, "To reproduce, with no GPU:\n")?;
        write_block(out, cell.reproduce.as_deref().unwrap_or(""))?;
    }
    for declaration in &cause.removed {
        let place = with_code(&format!("`{}:{}`", declaration.file, declaration.line));
        writeln!(out, "This declaration went away ({place}):\n")?;
        write_block(out, &declaration.text)?;
    }
    Ok(())
}

/// An indented code block, which no text inside it can close.
fn write_block(out: &mut String, text: &str) -> fmt::Result {
    text.lines().try_for_each(|line| writeln!(out, "    {line}"))?;
    writeln!(out)
}

pub(super) fn write_causes(out: &mut String, report: &Report) -> fmt::Result {
    let causes = report.explained();
    for Explained { cause, cell, .. } in causes.iter().take(MOST_SHOWN) {
        let at = cell.and_then(|cell| match cause_test(cause, cell) {
            Some(test) => Some((test.file.as_ref()?, test.line)),
            None => cell
                .errors_of(cause)
                .first()
                .and_then(|error| Some((error.file.as_ref()?, error.line))),
        });
        let place = at.map(|(file, line)| format!(" ({})", place(file, line)));
        writeln!(out, "cause: {}{}", cause_headline(cause), place.unwrap_or_default())?;
        cause_details(cause).iter().try_for_each(|line| writeln!(out, "  {line}"))?;
        if cause.axes.is_empty() || cause.confounded {
            writeln!(out, "  `blame` searches every release for it")?;
        }
    }
    write_rest(out, causes.len())
}

/// For each toolkit, the stretches of checked PyTorch releases on which every cell passed.
pub(super) fn write_supported(out: &mut String, cells: &[CellReport]) -> fmt::Result {
    let mut columns: BTreeMap<_, BTreeMap<&Version, bool>> = BTreeMap::new();
    for cell in cells.iter().filter(|cell| cell.status != Status::Unsupported) {
        if let Some(torch) = cell.version(Axis::Torch) {
            *columns.entry(toolkit(cell)).or_default().entry(torch).or_insert(true) &= cell.works();
        }
    }
    let stretches = |column: &BTreeMap<&Version, bool>| {
        let releases: Vec<_> = column.iter().collect();
        let runs = releases.split(|(_, passed)| !**passed).filter_map(|run| match run {
            [] => None,
            [(only, _)] => Some(only.to_string()),
            [(first, _), .., (last, _)] => Some(format!("{first} to {last}")),
        });
        runs.collect::<Vec<_>>().join(", ")
    };
    let starred = Vec::from_iter(cells.iter().filter(|cell| cell.is_starred()).map(toolkit));
    let keyed = columns.iter().map(|(toolkit, column)| {
        (
            (toolkit.map(|(axis, _)| axis), stretches(column), starred.contains(toolkit)),
            toolkit.map(|(_, version)| version.to_string()),
        )
    });
    for ((axis, torch, is_starred), versions) in
        group(keyed).into_iter().filter(|((_, torch, _), _)| !torch.is_empty())
    {
        let versions: Vec<_> = versions.into_iter().flatten().collect();
        let toolkit =
            axis.map_or("no GPU".to_owned(), |axis| format!("{axis} {}", versions.join(", ")));
        let star = if is_starred { "*" } else { "" };
        writeln!(out, "supported: torch {torch} with {toolkit}{star}")?;
    }
    Ok(())
}

pub(super) fn write_deprecations(out: &mut String, report: &Report) -> fmt::Result {
    let alike = group(report.deprecations.iter().map(|used| {
        let label = if used.new { "newly deprecated" } else { "deprecated" };
        let label = format!("{label}{}", if report.is_denied(used) { " (denied)" } else { "" });
        let breaks = used.breaks_in.as_ref().map(ToString::to_string);
        let place = (Some(used.file.as_str()), used.line, used.source.as_deref());
        ((label, &used.messages, breaks), place)
    }));
    for ((label, messages, breaks), places) in alike.iter().take(MOST_SHOWN) {
        writeln!(out, "{label}: {}", messages.join("\n  and: "))?;
        write_places(out, places)?;
        breaks.iter().try_for_each(|release| writeln!(out, "  stops compiling in {release}"))?;
        writeln!(out)?;
    }
    write_rest(out, alike.len())
}
