//! Causes, supported ranges and deprecations as text.

use std::{
    collections::BTreeMap,
    fmt::{self, Write},
};

use kernel_matrix_cells::{Axis, Cause, Change, Version};

use super::{MOST_SHOWN, count, grid, name, printable, write_error, write_places, write_rest};
use crate::{CellReport, Report, Status, findings::group};

/// What `blame` found, in Markdown that reads well as plain text and pastes into a bug report.
pub fn bug_report(report: &Report) -> String {
    let mut out = String::new();
    for cause in &report.causes {
        write_bug_report(&mut out, report, cause).expect("writing to a string cannot fail");
    }
    printable(&out)
}

fn write_bug_report(out: &mut String, report: &Report, cause: &Cause) -> fmt::Result {
    writeln!(out, "### {}: {}\n", report.subject, headline(cause))?;
    for line in details(cause) {
        writeln!(out, "- {line}")?;
    }
    if let Some(cell) = report.cells.iter().find(|cell| cell.id == cause.cell) {
        let stage = cell.stage.map(|stage| stage.to_string()).unwrap_or_default();
        writeln!(out, "\nWith {}, it fails at the {stage} stage:\n", name(cell))?;
        let mut errors = String::new();
        cell.errors().take(3).try_for_each(|error| write_error(&mut errors, error))?;
        write_block(
            out,
            if errors.is_empty() { cell.reason.as_deref().unwrap_or("") } else { &errors },
        )?;
        writeln!(out, "To reproduce, with no GPU:\n")?;
        write_block(out, cell.reproduce.as_deref().unwrap_or(""))?;
    }
    for declaration in &cause.removed {
        writeln!(out, "This declaration went away ({}:{}):\n", declaration.file, declaration.line)?;
        write_block(out, &declaration.text)?;
    }
    let built = report.cells.iter().filter(|cell| cell.status != Status::Unsupported).count();
    writeln!(out, "Found by kernel-matrix {} in {}.", report.tool, count(built, "build"))
}

/// An indented code block, which no text inside it can close.
fn write_block(out: &mut String, text: &str) -> fmt::Result {
    text.lines().try_for_each(|line| writeln!(out, "    {line}"))?;
    writeln!(out)
}

pub(super) fn write_causes(out: &mut String, report: &Report) -> fmt::Result {
    for cause in &report.causes {
        let cell = report.cells.iter().find(|cell| cell.id == cause.cell);
        let place = cell.and_then(|cell| cell.errors().next()).and_then(|error| {
            let line = error.line.map(|line| format!(":{line}")).unwrap_or_default();
            Some(format!(" ({}{line})", error.file.as_ref()?))
        });
        writeln!(out, "cause: {}{}", headline(cause), place.unwrap_or_default())?;
        details(cause).iter().try_for_each(|line| writeln!(out, "  {line}"))?;
        if cause.axes.is_empty() || cause.confounded {
            writeln!(out, "  `blame` searches every release for it")?;
        }
    }
    Ok(())
}

fn headline(cause: &Cause) -> String {
    let culprit = |change: &Change| match (&change.last_good, &change.fixed_in) {
        (None, Some(fixed)) => format!("{} before {fixed}", change.axis),
        _ => format!("{} {}", change.axis, change.first_bad),
    };
    let culprits: Vec<_> = cause.axes.iter().map(culprit).collect();
    match culprits.len() {
        0 if cause.cleared.is_empty() => "no other version was tried".to_owned(),
        0 => "fails on every version tried".to_owned(),
        1 => format!("broken by {}", culprits[0]),
        _ if cause.confounded => {
            format!("broken by {}, which changed together", culprits.join(" or "))
        }
        _ => format!("broken by {} together", culprits.join(" and ")),
    }
}

fn details(cause: &Cause) -> Vec<String> {
    let change = |change: &Change| {
        let Change { axis, first_bad, last_bad, .. } = change;
        let mut line = match &change.last_good {
            Some(good) => format!("{axis}: last good {good}, first bad {first_bad}"),
            None => format!("{axis}: bad as far back as {first_bad}"),
        };
        match &change.fixed_in {
            Some(fixed) => line += &format!("; last bad {last_bad}, mended in {fixed}"),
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

/// For each toolkit, the stretches of checked PyTorch releases on which every cell passed.
pub(super) fn write_supported(out: &mut String, cells: &[CellReport]) -> fmt::Result {
    let mut columns: BTreeMap<_, BTreeMap<&Version, bool>> = BTreeMap::new();
    for cell in cells.iter().filter(|cell| cell.status != Status::Unsupported) {
        if let Some(torch) = cell.version(Axis::Torch) {
            *columns.entry(grid::column(cell)).or_default().entry(torch).or_insert(true) &=
                cell.status == Status::Pass;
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
    let keyed = columns.iter().map(|(toolkit, column)| {
        (
            (toolkit.map(|(axis, _)| axis), stretches(column)),
            toolkit.map(|(_, version)| version.to_string()),
        )
    });
    for ((axis, torch), versions) in
        group(keyed).into_iter().filter(|((_, torch), _)| !torch.is_empty())
    {
        let versions: Vec<_> = versions.into_iter().flatten().collect();
        let toolkit =
            axis.map_or("no GPU".to_owned(), |axis| format!("{axis} {}", versions.join(", ")));
        writeln!(out, "supported: torch {torch} with {toolkit}")?;
    }
    Ok(())
}

pub(super) fn write_deprecations(out: &mut String, report: &Report) -> fmt::Result {
    let label = if report.denies_deprecations() { "deprecated (denied)" } else { "deprecated" };
    let alike = group(report.deprecations.iter().map(|used| {
        let breaks =
            used.breaks_in.as_ref().map(|release| format!("{} {}", release.axis, release.version));
        ((&used.messages, breaks), (Some(used.file.as_str()), used.line, used.source.as_deref()))
    }));
    for ((messages, breaks), places) in alike.iter().take(MOST_SHOWN) {
        writeln!(out, "{label}: {}", messages.join("\n  and: "))?;
        write_places(out, places)?;
        breaks.iter().try_for_each(|release| writeln!(out, "  stops compiling in {release}"))?;
        writeln!(out)?;
    }
    write_rest(out, alike.len())
}
