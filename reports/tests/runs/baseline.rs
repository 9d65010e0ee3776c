use kernel_matrix_cells::{
    Stage,
    results::{CellReport, Diagnostic, FailOn, Lint, Report, Severity, Trend, Verdict},
};
use kernel_matrix_reports::{Format, text};

use crate::{assert_has, cell, run};

fn compared(before: &Report, mut now: Report) -> Report {
    now.compare(before, FailOn::Regression);
    now
}

#[test]
fn only_a_regression_breaks_the_run() {
    use {Trend::*, Verdict::*};
    for (before, now, trend, verdict) in [
        ("2.6.0 12.9 13 pass", "2.6.0 12.9 13 pass", None, AsExpected),
        ("2.6.0 12.9 13 pass", "2.6.0 12.9 13 oops", Some(NewlyBroken), Broken),
        ("2.6.0 12.9 13 oops", "2.6.0 12.9 13 oops", Some(StillBroken), AsExpected),
        ("2.6.0 12.9 13 oops", "2.6.0 12.9 13 other", Some(BrokenDifferently), Broken),
        ("2.6.0 12.9 13 oops", "2.6.0 12.9 13 pass", Some(NewlyFixed), AsExpected),
        ("2.6.0 12.9 13 oops", "2.6.0 12.9 13 error", None, Incomplete),
        ("2.6.0 12.9 13 error", "2.6.0 12.9 13 oops", Some(BrokenWhenFirstChecked), Broken),
        // A patch release takes the place of its series, and a new series does not.
        ("2.6.0 12.9 13.3 oops", "2.6.1 12.9 13.4 oops", Some(StillBroken), AsExpected),
        ("2.6.0 12.9 13 oops", "2.7.0 12.9 13 oops", Some(BrokenWhenFirstChecked), Broken),
    ] {
        let report = compared(&run(&[before]), run(&[now]));
        assert_eq!((report.cells[0].trend, report.verdict()), (trend, verdict), "{before}, {now}");
    }
}

#[test]
fn a_known_failure_excuses_nothing_else() {
    let before = run(&["2.6.0 12.9 13 oops"]);
    let verdict = |change: fn(&mut CellReport)| {
        let mut now = before.clone();
        change(&mut now.cells[0]);
        compared(&before, now).verdict()
    };
    assert_eq!(verdict(|cell| cell.diagnostics[0].line = Some(99)), Verdict::AsExpected);
    assert_eq!(verdict(|cell| cell.stage = Some(Stage::Link)), Verdict::Broken);
    let second = |cell: &mut CellReport| {
        cell.diagnostics.push(Diagnostic::new(Severity::Error, "another"));
    };
    assert_eq!(verdict(second), Verdict::Broken);

    let mut strict = before.clone();
    strict.compare(&before, FailOn::Any);
    assert_eq!(strict.verdict(), Verdict::Broken);
}

#[test]
fn a_deprecation_is_new_once_more_lines_have_it() {
    let using = |lines: &[u32]| {
        let mut cell = cell("2.5.1 12.9 13 pass");
        cell.diagnostics.extend(lines.iter().map(|line| Diagnostic {
            file: Some("k.cu".into()),
            line: Some(*line),
            source: Some("x.type()".into()),
            ..Diagnostic::new(Severity::Warning, "type() is deprecated")
        }));
        let mut report = Report::new("subject".into(), vec![cell]);
        report.deny.push(Lint::Deprecated);
        report
    };
    assert_eq!(compared(&using(&[3]), using(&[8])).verdict(), Verdict::AsExpected);
    let mut report = compared(&using(&[3]), using(&[8, 9]));
    assert_eq!(report.verdict(), Verdict::Broken);
    assert_has(&text::summary(&report), "newly deprecated: 1 line: k.cu:9");
    report.deny.clear();
    assert_eq!(report.verdict(), Verdict::AsExpected);
}

#[test]
fn the_comparison_is_shown_and_stored() {
    let before = run(&["2.5 12.9 13 pass", "2.6 12.9 13 old", "2.7 12.9 13 pass"]);
    let report = compared(&before, run(&["2.5 12.9 13 new", "2.6 12.9 13 pass"]));
    let summary = text::summary(&report);
    assert_has(&summary, "newly broken: 1 cell: torch 2.5;");
    assert_has(&summary, "newly fixed: 1 cell: torch 2.6;");
    assert_has(&summary, "no longer checked: 1 cell: torch2.7-");
    assert_has(&Format::Markdown.render(&report, &|_| None), "**newly fixed**: 1 cell");
    assert_eq!(Report::parse(&Format::Json.render(&report, &|_| None)).unwrap(), report);
}
