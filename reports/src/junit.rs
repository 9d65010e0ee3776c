//! `junit.xml`: a test case for each cell, and one for each fault of the run as a whole.

use std::io;

use kernel_matrix_cells::results::{CellOutcome, CellReport, Report, Status, Verdict, group};

use crate::phrases::{describe, excerpt, failed_case, numerics_lines, place, printable, title};
use quick_xml::{
    Writer,
    events::{BytesDecl, BytesText, Event},
};

struct Case {
    name: String,
    seconds: f64,
    outcome: Option<Outcome>,
    output: Vec<String>,
}

struct Outcome {
    /// `failure` is the subject's fault, `error` is what could not be checked, or `skipped`.
    element: &'static str,
    kind: String,
    message: String,
    details: Vec<String>,
}

pub(crate) fn document(report: &Report) -> String {
    let mut writer = Writer::new_with_indent(Vec::new(), b' ', 2);
    write(&mut writer, report).expect("writing to memory cannot fail");
    String::from_utf8_lossy(&writer.into_inner()).into_owned() + "\n"
}

fn write(writer: &mut Writer<Vec<u8>>, report: &Report) -> io::Result<()> {
    let cells = report.cells.iter().filter(|cell| cell.outcome() != CellOutcome::NotRun);
    let cells = cells.map(|cell| of_cell(report, cell));
    let cases: Vec<_> = cells.chain(of_run(report)).collect();
    let number = |element| {
        let outcomes = cases.iter().flat_map(|case| &case.outcome);
        outcomes.filter(|outcome| outcome.element == element).count().to_string()
    };
    let totals = [
        ("name", one_line(&title(report))),
        ("tests", cases.len().to_string()),
        ("failures", number("failure")),
        ("errors", number("error")),
        ("skipped", number("skipped")),
        ("time", format!("{:.1}", cases.iter().fold(0.0, |sum, case| sum + case.seconds))),
    ];
    let totals = || totals.iter().map(|(name, value)| (*name, value.as_str()));
    let subject = one_line(&report.subject);

    writer.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    writer.create_element("testsuites").with_attributes(totals()).write_inner_content(
        |writer| {
            let suite = writer.create_element("testsuite").with_attributes(totals());
            suite.write_inner_content(|writer| {
                cases.iter().try_for_each(|case| write_case(writer, &subject, case))?;
                write_output(writer, &report.notes)
            })?;
            Ok(())
        },
    )?;
    Ok(())
}

fn write_case(writer: &mut Writer<Vec<u8>>, subject: &str, case: &Case) -> io::Result<()> {
    let (name, time) = (one_line(&case.name), format!("{:.1}", case.seconds));
    let attributes = [("classname", subject), ("name", &name), ("time", &time)];
    writer.create_element("testcase").with_attributes(attributes).write_inner_content(
        |writer| {
            if let Some(Outcome { element, kind, message, details }) = &case.outcome {
                let message = one_line(message);
                let element = writer.create_element(*element);
                let element = element.with_attributes([("message", &*message), ("type", kind)]);
                element.write_text_content(BytesText::new(&printable(&details.join("\n"))))?;
            }
            write_output(writer, &case.output)
        },
    )?;
    Ok(())
}

fn write_output(writer: &mut Writer<Vec<u8>>, lines: &[String]) -> io::Result<()> {
    if !lines.is_empty() {
        let text = printable(&lines.join("\n"));
        writer.create_element("system-out").write_text_content(BytesText::new(&text))?;
    }
    Ok(())
}

fn one_line(text: &str) -> String {
    printable(&text.replace('\n', " "))
}

fn of_cell(report: &Report, cell: &CellReport) -> Case {
    let reason = cell.reason.as_deref().unwrap_or(cell.outcome().label());
    let expected = cell.expected_failure.as_deref().unwrap_or_default();
    let outcome = match (cell.outcome(), report.breaks(cell)) {
        _ if cell.stopped_early => Some(("skipped", "built only in part".to_owned())),
        (CellOutcome::Pass, _) | (CellOutcome::Xpass, false) => None,
        (CellOutcome::Fail, true) => Some(("failure", reason.to_owned())),
        (CellOutcome::Fail, false) => {
            Some(("skipped", format!("failed as in the baseline: {reason}")))
        }
        (CellOutcome::Xpass, true) => Some(("failure", format!("{reason}: {expected}"))),
        (CellOutcome::Xfail, _) => Some(("skipped", format!("failed as expected: {expected}"))),
        (CellOutcome::Unsupported, _) => Some(("skipped", format!("unsupported: {reason}"))),
        (CellOutcome::Error | CellOutcome::NotRun, _) => Some(("error", reason.to_owned())),
    };
    let outcome = outcome.map(|(element, message)| {
        let details = cell.errors().map(excerpt).chain(cell.failed_cases().map(failed_case));
        let mut details: Vec<_> = details.collect();
        if cell.status != Status::Unsupported
            && let Some(command) = &cell.reproduce
        {
            details.push(format!("reproduce: {command}"));
        }
        let kind = cell.stage.map_or(cell.outcome().label().to_owned(), |s| s.to_string());
        Outcome { element, kind, message, details }
    });

    let mut output = Vec::from_iter(cell.trend.map(|trend| trend.label().to_owned()));
    output.extend(cell.variants.iter().map(|variant| format!("variant: {variant}")));
    output.extend(cell.notes.iter().map(|note| format!("note: {note}")));
    output.extend(numerics_lines(&cell.numerics).iter().map(|line| format!("numerics on {line}")));
    output.extend(cell.log.iter().map(|log| format!("log: {log}")));
    Case { name: cell.id.clone(), seconds: cell.seconds, outcome, output }
}

/// What keeps a run from passing although no cell shows it, and the cells that have no verdict.
fn of_run(report: &Report) -> Vec<Case> {
    let case = |name: &str, element, message, details| {
        let outcome = Some(Outcome { element, kind: name.to_owned(), message, details });
        Case { name: name.to_owned(), seconds: 0.0, outcome, output: Vec::new() }
    };
    let mut cases = Vec::new();
    let denied = report.denied();
    let denied = denied.map(|d| format!("{}: {}", place(&d.file, d.line), d.messages.join("\n")));
    let denied: Vec<_> = denied.collect();
    if !denied.is_empty() {
        cases.push(case("deprecations", "failure", "deprecated uses are denied".into(), denied));
    }
    let not_run = report.cells.iter().filter_map(|cell| Some((cell.why_not_run()?, cell)));
    for (why, cells) in group(not_run) {
        cases.push(case("not run", "error", why.to_owned(), vec![describe(&cells)]));
    }
    cases.extend(report.cover_note().map(|note| case("cover", "skipped", note, Vec::new())));
    if !report.shard_problems.is_empty() {
        let problems = report.shard_problems.clone();
        cases.push(case("shards", "error", problems[0].clone(), problems));
    } else if report.verdict() == Verdict::Incomplete
        && report.cells.iter().all(|cell| cell.status == Status::Unsupported)
    {
        cases.push(case("selection", "error", report.headline(), Vec::new()));
    }
    cases
}
