use kernel_matrix_cells::results::{Part, Report, Verdict, join};
use kernel_matrix_reports::Format;

use crate::{assert_has, run};

const CELLS: [&str; 3] = ["2.5 12.9 13 pass", "2.6 12.9 13 pass", "2.7 12.9 13 pass"];

fn shard(number: &str, positions: &[usize], cells: &[&str]) -> Report {
    let mut report = run(&positions.iter().map(|at| cells[*at]).collect::<Vec<_>>());
    let (number, positions) = (number.parse().unwrap(), positions.to_vec());
    report.shard =
        Some(Part { number, run: "a".into(), total: cells.len(), positions, left_out: Vec::new() });
    report
}

fn joined(reports: &[&Report]) -> Report {
    let named =
        reports.iter().enumerate().map(|(n, report)| (format!("#{n}"), Ok((*report).clone())));
    join(named.collect()).unwrap().report
}

#[track_caller]
fn check_incomplete(reports: &[&Report], problems: &[&str]) {
    let report = joined(reports);
    assert_eq!(report.shard_problems, problems);
    assert_eq!(report.verdict(), Verdict::Incomplete);
    let render = |format: Format| format.render(&report, &|_| None);
    assert_has(&render(Format::Junit), r#"errors="1""#);
    assert_has(&render(Format::Sarif), r#""executionSuccessful": false"#);
    assert_has(&render(Format::Markdown), "## ⚠️");
    assert_has(&render(Format::Support), "Only a part of the run");
    assert_eq!(Report::parse(&render(Format::Json)).unwrap().verdict(), Verdict::Incomplete);
}

#[test]
fn a_cause_that_no_shard_sees_shows_in_their_merge() {
    let cells = [CELLS[0], "2.6 12.9 13 oops", CELLS[2]];
    let merged = joined(&[&shard("2/2", &[1], &cells), &shard("1/2", &[0, 2], &cells)]);
    assert_eq!(merged, run(&cells));
    assert_eq!(merged.causes[0].axes[0].last_good.as_deref(), Some("2.5"));
}

#[test]
fn shards_that_do_not_add_up_are_named_in_every_format() {
    let (first, second) = (shard("1/2", &[0, 2], &CELLS), shard("2/2", &[1], &CELLS));
    assert_eq!(joined(&[&first, &second]).verdict(), Verdict::AsExpected);
    check_incomplete(&[&first], &["shard 2/2 is missing"]);
    check_incomplete(&[&first, &second, &first], &["shard 1/2 is repeated: #0 and #2"]);
    check_incomplete(
        &[&shard("2/3", &[1], &CELLS), &first, &second],
        &["#0: shard 2/3 is foreign: the run was split in 2"],
    );
    check_incomplete(
        &[&first, &second, &run(&CELLS)],
        &["#2: it is foreign: a whole run, and not a shard"],
    );
    check_incomplete(
        &[&first, &shard("2/2", &[2], &CELLS)],
        &["the shards do not hold each of the run's 3 cells once"],
    );

    let mut emptied = second.clone();
    emptied.cells.clear();
    let problems = ["#1: it does not hold the cells of shard 2/2", "shard 2/2 is missing"];
    check_incomplete(&[&first, &emptied], &problems);
}

#[test]
fn a_repeat_that_passes_does_not_hide_a_failure() {
    let (good, bad) = (shard("1/1", &[0], &CELLS[..1]), shard("1/1", &[0], &["2.5 12.9 13 oops"]));
    for order in [[&good, &bad], [&bad, &good]] {
        assert_eq!(joined(&order).verdict(), Verdict::Broken);
    }
}

#[test]
fn only_the_merge_says_that_nothing_was_supported() {
    let cells = ["2.5 13.0 13 unsupported", "2.6 13.0 13 unsupported"];
    let (first, second) = (shard("1/2", &[0], &cells), shard("2/2", &[1], &cells));
    assert_eq!(first.verdict(), Verdict::AsExpected);
    assert_eq!(joined(&[&first, &second]).verdict(), Verdict::Incomplete);
    assert_eq!(shard("3/3", &[], &cells).verdict(), Verdict::Incomplete);
}
