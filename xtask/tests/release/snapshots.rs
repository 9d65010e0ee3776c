//! The release's snapshots of each kind are read to their last number, and still hold.

use lazy_regex::regex;
use serde_json::{Value, json};

use crate::{project::Project, read};

/// Proposes a snapshot in place of itself, and then in place of copies with one number changed:
/// every `step`th of its `count`, from the last.
#[track_caller]
fn numbers_count(folder: &str, name: &str, count: usize, step: usize) {
    let project = Project::new(&[("kernel-matrix.toml", &read("stored/kernel-matrix.toml"))]);
    let text = read(&format!("stored/snapshots/{name}.snap"));
    project.write(&format!("{folder}/{name}.snap.new"), &text);
    let review_against = |old: &str| {
        project.write(&format!("{folder}/{name}.snap"), old);
        let shown = project.run("review --skip").exits(1).stdout;
        assert!(!shown.contains("cannot be read"), "{shown}");
        shown
    };

    let mut numbers = Vec::new();
    // A row of an array starts with its coordinates, and one of a table with spaces.
    for row in regex!(r"(?m)^[\[ ].*").find_iter(&text) {
        let found = regex!(r" -?(\d[\d.e-]*|inf)").find_iter(row.as_str());
        numbers
            .extend(found.map(|number| row.start() + number.start()..row.start() + number.end()));
    }
    assert_eq!(numbers.len(), count);
    let unchanged = review_against(&text);
    for number in numbers.into_iter().rev().step_by(step) {
        let mut old = text.clone();
        old.replace_range(number.clone(), " 77");
        assert_ne!(review_against(&old), unchanged, "{} is not read", &text[number]);
    }
}

#[test]
fn a_built_in_case() {
    // Each review takes long here, and the last test below compares all the numbers.
    numbers_count("builtin", "normalize__infinities", 33, 16);
}

#[test]
fn a_case_of_a_project() {
    numbers_count("kept/cases", "scale", 18, 1);
}

#[test]
fn code_generation() {
    numbers_count("kept/codegen", "cuda-12.9-sm_80", 4, 1);
}

#[test]
fn a_projects_case_gets_the_same_inputs_and_passes() {
    let project = Project::copy_of("tests/release/stored/run");
    let code = json!({
        "code_format": 1,
        "kernels": {"scale": {"image": 0, "symbol": "scale"}},
        "images": [{"ptx": read("scale.ptx")}],
    });
    project.write("kernels.json", &code.to_string());
    let cases = project.shell("echo cells/snapshots-*");
    project.run(&format!("run-cases ptx kernels.json {cases} outcomes --own")).exits(0);
    let outcome: Value = serde_json::from_str(&project.read("outcomes")).unwrap();
    assert_eq!(outcome["status"], "pass", "{outcome}");
}

/// After a failed case, `review` proposes each built-in snapshot that is not the reference's.
#[test]
fn a_built_in_case_still_has_these_inputs_and_outputs() {
    let project = Project::copy_of("tests/release/stored");
    project.shell("mv snapshots builtin");
    project.replace("run/report.json", "not-run", "fail");
    project.run("review --import --skip --only normalize__one-mean --out run").exits(1);
    assert!(!project.root.join("builtin/normalize__infinities.snap.new").exists());
}
