//! `report.md`, for a pull-request comment or a job summary.

mod escape;
mod feedstock;
mod feedstocks;
mod table;

use self::{
    escape::block,
    table::{marks, outcome, table},
};
pub(crate) use self::{
    escape::{prose, with_code},
    table::support_table,
};
use kernel_matrix_cells::{
    Cause,
    results::{CellOutcome, CellReport, Deprecation, Explained, Report, Severity, Verdict},
};

use crate::{
    faults::{self, Listed},
    findings::{Finding, findings, remarks},
    phrases::{
        cause_details, cause_headline, cause_test, count, describe, excerpt, failed_case, name,
        numerics_lines, place, title, totals,
    },
    test_summary,
};

/// GitHub takes 65,536 characters in a comment. The sections' shares add up to less, in bytes.
const SMALL: usize = 3_300;
const LARGE: usize = 12_000;

pub(crate) fn comment(report: &Report) -> String {
    match report.feedstocks.len() {
        0 => of_matrix(report),
        1 => feedstock::comment(report),
        _ => feedstocks::comment(report),
    }
}

fn of_matrix(report: &Report) -> String {
    let item = |text: &String| format!("- {}\n", prose(text));
    let causes = report.explained();
    let numerics = numerics_lines(report.cells.iter().flat_map(|cell| &cell.numerics));
    let variants = report.cells.iter().filter(|cell| cell.outcome() != CellOutcome::NotRun);
    let variants = variants.flat_map(|cell| {
        cell.variants.iter().map(move |v| format!("- {}: {}\n", outcome(&[cell]), prose(v)))
    });
    let remarks = remarks(report);
    let remarks = remarks.iter().map(|remark| {
        format!(
            "- **{}**: {} ({})\n",
            prose(remark.label),
            prose(&remark.text),
            describe(&remark.cells)
        )
    });
    let warnings = findings(&report.cells).into_iter().map(|finding| finding.diagnostic);
    let warnings = warnings.filter(|d| d.severity == Severity::Warning && !d.is_deprecation());

    let explains_verdict = report.verdict() == Verdict::Incomplete
        || report.cells.iter().any(|c| {
            matches!(c.outcome(), CellOutcome::Error | CellOutcome::NotRun | CellOutcome::Xpass)
        });
    joined(&[
        format!("## {} {}: {}", sign(report), prose(&title(report)), report.headline()),
        within(SMALL, report.shard_problems.iter().map(item)),
        since_baseline(report),
        within(LARGE, causes.iter().map(|explained| cause(report, explained))),
        headed("Faults", fault_list(report)),
        headed("Matrix", grid(report)),
        headed("Variants", within(SMALL, variants)),
        headed("Numerics", within(SMALL / 2, numerics.iter().map(item))),
        headed("Tests", tests(report)),
        headed("Waivers", within(SMALL, faults::waivers(report).iter().map(waiver))),
        headed("Notes", within(SMALL, report.all_notes().iter().map(item))),
        folded("Deprecated uses", report.denied().next().is_some(), deprecations(report)),
        folded("Warnings", false, within(SMALL / 2, warnings.map(|d| block(&excerpt(d)) + "\n"))),
        folded("Remarks on cells", explains_verdict, within(SMALL, remarks)),
        format!("{}. By kernel-matrix {}.", totals(report), prose(&report.tool)),
    ])
}

fn sign(report: &Report) -> &'static str {
    match report.verdict() {
        Verdict::AsExpected => "✅",
        Verdict::Broken => "❌",
        Verdict::Incomplete => "⚠️",
    }
}

fn since_baseline(report: &Report) -> String {
    let changes = report.changes();
    let changes = changes.iter().map(|c| format!("- **{}**: {}\n", c.label, prose(&c.what)));
    headed("Since the baseline", within(SMALL, changes))
}

/// The sections that are not empty.
fn joined(sections: &[String]) -> String {
    let sections = sections.iter().map(|text| text.trim_end()).filter(|text| !text.is_empty());
    sections.collect::<Vec<_>>().join("\n\n") + "\n"
}

/// As many of `items` as fit in `budget` bytes, and the number of the others.
fn within(budget: usize, items: impl IntoIterator<Item = String>) -> String {
    let (mut text, mut left_out) = (String::new(), 0);
    for item in items {
        match left_out == 0 && text.len() + item.len() <= budget {
            true => text += &item,
            false => left_out += 1,
        }
    }
    if left_out > 0 {
        text += &format!("\n{left_out} more did not fit here; see `report.html`.\n");
    }
    text
}

fn headed(heading: &str, body: String) -> String {
    if body.is_empty() { body } else { format!("### {heading}\n\n{body}") }
}

fn folded(summary: &str, open: bool, body: String) -> String {
    let open = if open { " open" } else { "" };
    match body.trim_end() {
        "" => body,
        body => format!("<details{open}><summary>{summary}</summary>\n\n{body}\n\n</details>"),
    }
}

fn cause(report: &Report, explained: &Explained<'_>) -> String {
    let Explained { cause, cell, cells } = explained;
    let excuse = report.excuse(explained).map(|why| format!(" ({why})")).unwrap_or_default();
    let mut text = format!("### Cause: {}{excuse}\n\n", prose(&cause_headline(cause)));
    for line in cause_details(cause) {
        text += &format!("- {}\n", prose(&line));
    }
    if let Some(cell) = cell {
        text += &format!("- It fails in {}\n\n", describe(cells));
        text += &format!("With {}:\n\n{}\n", name(cell), block(&errors_of(cause, cell, false)));
        if let Some(command) = &cell.reproduce {
            text += &format!("\nTo reproduce, with no GPU:\n\n{}\n", block(command));
        }
    }
    text + "\n"
}

/// The failed test, or the first errors, or else the reason. Faults may have a section of their own.
fn errors_of(cause: &Cause, cell: &CellReport, with_faults: bool) -> String {
    if let Some(test) = cause_test(cause, cell).filter(|test| !cell.has_fault_of(test)) {
        return test_summary::in_full(test);
    }
    let errors = cell.errors().filter(|error| with_faults || error.fault.is_none()).map(excerpt);
    let errors = Vec::from_iter(errors.chain(cell.undiagnosed_cases().map(failed_case)).take(3));
    if errors.is_empty() { cell.reason.clone().unwrap_or_default() } else { errors.join("\n\n") }
}

fn fault_list(report: &Report) -> String {
    let mut all = findings(&report.cells);
    all.retain(|finding| finding.diagnostic.fault.is_some());
    let item = |Finding { diagnostic, cells, met }: &Finding<'_>| {
        let met = met.as_ref().map(|met| format!(", {}", prose(met))).unwrap_or_default();
        format!("{}\n\nIn {}{met}.\n\n", block(&excerpt(diagnostic)), describe(cells))
    };
    let hint = faults::hint(all.iter().map(|finding| finding.diagnostic));
    let hint = hint.map(|hint| format!("Help: {}.\n", prose(&hint)));
    within(SMALL, all.iter().map(item).chain(hint))
}

fn waiver(Listed { label, text, waived, cells }: &Listed<'_>) -> String {
    let scope = if cells.is_empty() { String::new() } else { format!(" ({})", describe(cells)) };
    let waived = waived.iter().map(|fault| format!("  - {}\n", prose(fault)));
    format!("- **{label}**: {}{scope}\n{}", prose(text), String::from_iter(waived))
}

fn tests(report: &Report) -> String {
    let lines = test_summary::lines(&report.cells);
    let lines = within(SMALL, lines.iter().map(|line| format!("- {}\n", prose(line))));
    let failed = test_summary::failed(&report.cells).into_iter().map(|(test, cells)| {
        let is_fault = cells[0].has_fault_of(test);
        let reason = if is_fault { "a fault, as above" } else { test_summary::brief_reason(test) };
        let (name, reason) = (prose(&test.name), prose(reason));
        format!("- **failed**: {name} in {}: {reason}\n", count(cells.len(), "cell"))
    });
    lines + &within(SMALL, failed)
}

fn grid(report: &Report) -> String {
    if report.cells.is_empty() {
        return String::new();
    }
    let table = table(&report.cells, outcome);
    let legend = String::from_iter(marks(&table).iter().map(|mark| format!("\n{mark}.\n")));
    within(LARGE, table.lines().map(|row| format!("{row}\n"))) + &legend
}

fn deprecations(report: &Report) -> String {
    let mut uses: Vec<_> = report.deprecations.iter().collect();
    uses.sort_by_key(|used| !used.new);
    let item = |used: &&Deprecation| {
        let new = if used.new { " (**new**)" } else { "" };
        let breaks = used.breaks_in.as_ref().map(|release| prose(&release.to_string()));
        let breaks = breaks.map(|at| format!(" **stops compiling in {at}**")).unwrap_or_default();
        let message = prose(used.messages.first().map_or("", String::as_str));
        format!("- {}{new}{breaks}: {message}\n", prose(&place(&used.file, used.line)))
    };
    within(SMALL, uses.iter().map(item))
}
