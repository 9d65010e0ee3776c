//! `.ci/reports` has the same formats read back by other people's parsers, and by a browser.

use kernel_matrix_cells::{
    Stage,
    results::{Coverage, Report, TestResult, TestStatus},
};
use kernel_matrix_reports::{Format, github, next_command, text};

use crate::{assert_has, cell, run};

const HOSTILE: &str = "<img src=x>\x1b[31m\u{202e} ##[error]\n  ::error::x\r::error::y 1%0A,";

pub(crate) fn render(format: Format, report: &Report) -> String {
    format.render(report, &|_| Some(HOSTILE.to_owned()))
}

/// A failed test and one that was not run, with `text` wherever they have any.
fn tests(text: &str) -> Vec<TestResult> {
    let (name, reason, file) = (text.to_owned(), Some(text.to_owned()), Some(text.to_owned()));
    let status = TestStatus::Fail;
    let failed = TestResult { name, status, launches: 1, reason, file, line: None, seconds: 0.0 };
    vec![TestResult { status: TestStatus::NotRun, ..failed.clone() }, failed]
}

fn hostile() -> Report {
    let mut cell = cell(&format!("2.6 12.9 13 {HOSTILE}"));
    let (error, text) = (&mut cell.diagnostics[0], Some(HOSTILE.to_owned()));
    (error.file, error.line, error.source) = (Some(format!("k{HOSTILE}")), Some(2), text.clone());
    (cell.variants, cell.reason, cell.reproduce) = (vec![HOSTILE.into()], text.clone(), text);
    (cell.tests, cell.unlaunched_kernels) = (tests(HOSTILE), vec![HOSTILE.into()]);
    let mut report = Report::new(HOSTILE.to_owned(), vec![cell]);
    report.notes.push(HOSTILE.to_owned());
    report
}

#[test]
fn no_format_lets_text_act_on_a_terminal_or_a_runner() {
    let report = hostile();
    let mut texts = vec![text::summary(&report), text::bug_report(&report)];
    texts.push(next_command(&report, "km", None));
    let read_by_people = Format::ALL.into_iter().filter(|format| *format != Format::Json);
    texts.extend(read_by_people.map(|format| render(format, &report)));
    for text in texts {
        assert!(!text.contains(['\x1b', '\r', '\u{202e}']), "{text}");
        assert!(!text.lines().any(|line| line.trim_start().starts_with("::")), "{text}");
        assert!(!text.contains("##["), "{text}");
    }
    for format in [Format::Html, Format::Junit] {
        assert!(!render(format, &report).contains("<img"), "{format:?}");
    }
}

#[test]
fn an_annotation_is_one_command_whatever_it_holds() {
    let mut report = hostile();
    report.folder = Some("ext".into());
    let commands = github::annotations(&report);
    let kinds: Vec<_> = commands.lines().map(|line| line.split(' ').next().unwrap()).collect();
    assert_eq!(kinds, ["::error", "::error", "::warning", "::notice"]);
    let (properties, message) =
        commands.strip_prefix("::error ").unwrap().split_once("::").unwrap();
    let names: Vec<_> = properties.split(',').map(|p| p.split_once('=').unwrap().0).collect();
    assert_eq!(names, ["file", "line", "title"]);
    assert!(properties.starts_with("file=ext/k<img"), "{properties}");
    assert_has(message, "%0A  ::error::x%0D::error::y 1%250A,");
}

#[test]
fn notes_and_variants_are_in_every_format() {
    let mut report = run(&["2.6 12.9 13 pass"]);
    report.notes.push("a step was not followed".into());
    report.cells[0].variants.push("linux_64_cuda12.9".into());
    let formats = Format::ALL.into_iter().filter(|format| *format != Format::Support);
    for text in formats.map(|format| render(format, &report)).chain([text::summary(&report)]) {
        assert_has(&text, "a step was not followed");
        assert_has(&text, "linux_64_cuda12.9");
    }
}

#[test]
fn a_comment_fits_on_github_however_much_went_wrong() {
    let long = "#`é ".repeat(400);
    let one = |n: usize| {
        let mut cell = cell(&format!("2.{} 12.{} 13 {n} {long}", n % 50, n / 50));
        (cell.notes, cell.variants) = (vec![format!("{n} {long}")], vec![format!("variant {n}")]);
        cell.tests = tests(&format!("{n} {long}"));
        cell
    };
    let mut report = Report::new(long.clone(), (0..2000).map(one).collect());
    report.notes = vec![long.clone(); 100];
    let comment = render(Format::Markdown, &report);
    assert!(comment.len() < 65_536, "{}", comment.len());
    assert_has(&comment, "more did not fit here");
    assert_has(&comment, "2000 cells: 2000 failed");
}

#[test]
fn the_support_table_claims_only_what_passed() {
    let mut report = run(&[
        "2.5.1 12.9.86 12.4 pass",
        "2.5.1 12.9.86 13.4 oops",
        "2.5.1 13.0.88 13.4 unsupported",
        "2.10.0 12.9.86 13.4 known",
        "2.10.0 13.0.88 13.4 error",
        "2.11.0 13.0.88 13.4 pass",
    ]);
    report.cells[3].expected_failure = Some("known".into());
    report.cells[5].stages.insert(Stage::Import, Coverage::Partial);
    report.cells[5].tests.push(crate::device_code::launching());
    let table = "| torch | cuda 12.9.86 | cuda 13.0.88 |\n\
                 | --- | --- | --- |\n\
                 | 2.5.1 | ✅* only with gcc 12 | – |\n\
                 | 2.10.0 | ❌ | ❔ |\n\
                 | 2.11.0 |  | ✅† |\n";
    assert_has(&render(Format::Support, &report), table);
}

#[test]
fn the_next_command_is_never_the_one_that_failed() {
    let next = |report: &Report, out| next_command(report, "km", out);
    let mut report = run(&["2.6 12.9 13 error"]);
    assert_has(&next(&report, None), "km doctor  #");
    report.cells[0].log = Some("cells/a/log.txt".into());
    assert_has(&next(&report, Some("my out/")), "less 'my out/cells/a/log.txt'  #");
    assert_has(&next(&run(&["2.6 13.0 13 unsupported"]), None), "km toolchains available");

    let mut report = run(&["2.6 12.9 13 oops"]);
    let variant = &mut report.cells[0];
    (variant.feedstock, variant.log) = (Some("f".into()), Some("cells/a/log.txt".into()));
    variant.reproduce = Some("km feedstock 'a matrix b' --torch 2.6".into());
    assert_has(&next(&report, None), "km blame 'a matrix b' --torch 2.6");
    report.cells[0].stage = Some(kernel_matrix_cells::Stage::Setup);
    assert_has(&next(&report, None), "less kernel-matrix-out/cells/a/log.txt");

    let mut report = run(&["2.6 12.9 13 pass"]);
    report.cells[0].expected_failure = Some("known".into());
    assert_has(&next(&report, None), "remove the [[expect-fail]] of torch 2.6");
    report.shard_problems.push("shard 2/2 is missing".into());
    assert!(!next(&report, None).contains("merge"));
}

#[test]
fn the_next_command_follows_from_the_run() {
    let next = |report: &Report, out| {
        next_command(report, "km", out).split("  #").next().unwrap().to_owned()
    };
    let mut named = run(&["2.5 12.9 13 pass", "2.6 12.9 13 oops"]);
    assert_eq!(next(&named, None), "km fix --torch 2.5,2.6");
    assert_eq!(next(&run(&["2.6 12.9 13 oops"]), None), "km blame --torch 2.6");
    assert_eq!(next(&run(&["2.6 12.9 13 pass"]), Some("o")), "km report o --format support");
    named.cells[1].pending_snapshots.push("a.snap".into());
    assert_eq!(next(&named, None), "km review");
    assert_eq!(next(&named, Some("it's $x")), r"km review --out 'it'\''s $x'");
}
