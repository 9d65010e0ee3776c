use kernel_matrix_cells::results::{Report, failure_groups};
use kernel_matrix_reports::text;

use crate::{assert_has, cell, run};

#[test]
fn a_run_saved_by_the_first_release_opens_and_shows_the_same_causes() {
    let saved = Report::parse(include_str!("schema-1.json")).unwrap();
    assert_eq!(Report::new(saved.subject.clone(), saved.cells.clone()), saved);
    assert_has(&text::summary(&saved), "cause: broken by torch 2.6.0 (twice.cu:12)");
}

#[test]
fn axes_that_changed_together_are_those_of_the_nearest_pass() {
    let report =
        run(&["2.4 12.1 11 pass", "2.5 12.4 13 pass", "2.3 12.2 12 pass", "2.6 12.9 13 x"]);
    let summary = text::summary(&report);
    assert_has(&summary, "broken by torch 2.6 or cuda 12.9, which changed together");
    assert_has(&summary, "cuda: last good 12.4, first bad 12.9");
}

#[test]
fn a_failure_that_needs_two_releases_names_both() {
    let report =
        run(&["2.5 12.9 13 pass", "2.5 13.0 13 pass", "2.6 12.9 13 pass", "2.6 13.0 13 x"]);
    assert_has(&text::summary(&report), "broken by torch 2.6 and cuda 13.0 together");
}

#[test]
fn two_thousand_cells_that_each_fail_in_their_own_way_get_their_own_cause() {
    let one = |n: usize| {
        let outcome = if n.is_multiple_of(2) { "pass".to_owned() } else { format!("error {n}") };
        cell(&format!("2.{} 12.{} 13 {outcome}", n % 40, n / 40))
    };
    let report = Report::new("subject".into(), (0..4000).map(one).collect());
    assert_eq!((report.causes.len(), failure_groups(&report.cells).len()), (2000, 2000));
    let change = &report.causes[1].axes[0];
    let found = (change.last_good.as_deref(), &*change.first_bad, change.fixed_in.as_deref());
    assert_eq!(found, (Some("2.2"), "2.3", Some("2.4")));
}
