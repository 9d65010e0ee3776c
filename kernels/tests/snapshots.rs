//! Writes and checks `snapshots/`. Review a change with `cargo insta review`.

use std::collections::BTreeSet;
use std::{fs, panic};

use insta::{Comparator, Snapshot};
use kernel_matrix_kernels::{Problem, problems};

/// Keeps a snapshot that the executors would accept, so that a libm that differs in the last
/// bits proposes no change.
#[derive(Clone)]
struct WithinRounding(&'static Problem);

impl Comparator for WithinRounding {
    fn matches(&self, stored: &Snapshot, _: &Snapshot) -> bool {
        stored.as_text().is_some_and(|text| self.0.read_snapshot(&text.to_string()).is_ok())
    }

    fn dyn_clone(&self) -> Box<dyn Comparator> {
        Box::new(self.clone())
    }
}

fn assert_snapshot(problem: &'static Problem) {
    insta::with_settings!({
        snapshot_path => "../snapshots",
        prepend_module_to_snapshot => false,
        omit_expression => true,
        comparator => Box::new(WithinRounding(problem)),
    }, {
        insta::assert_snapshot!(problem.snapshot_name(), problem.render_snapshot());
    });
}

#[test]
fn the_references_match_their_snapshots() {
    // Going on past a mismatch lets one run propose every change.
    let changed: Vec<String> = problems()
        .iter()
        .filter(|problem| {
            panic::catch_unwind(panic::AssertUnwindSafe(|| assert_snapshot(problem))).is_err()
        })
        .map(Problem::snapshot_name)
        .collect();
    assert!(changed.is_empty(), "run `cargo insta review` for {changed:?}");
}

#[test]
fn every_snapshot_has_a_problem() {
    let names: BTreeSet<String> = problems().iter().map(Problem::snapshot_name).collect();
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/snapshots")).unwrap() {
        let file = entry.unwrap().file_name().into_string().unwrap();
        if let Some(name) = file.strip_suffix(".snap") {
            assert!(names.contains(name), "no problem uses snapshots/{file}: delete it");
        }
    }
}
