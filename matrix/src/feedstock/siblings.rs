//! Which outputs of a recipe each needs, and which are worth a build.

use std::collections::BTreeSet;

use super::{Output, Requirement, TestKind};

/// Gives each output the others that it needs, in the order in which to build them.
pub(super) fn link(outputs: &[Output]) -> Vec<Output> {
    (0..outputs.len()).map(|index| with_siblings(outputs, index)).collect()
}

fn with_siblings(outputs: &[Output], own: usize) -> Output {
    let mut output = outputs[own].clone();
    // What is built from this output is not there yet when it is tested.
    let comes_later = |index: &usize| to_build(outputs, *index).contains(&own);
    for test in &mut output.packaging.tests {
        let needs = test.needs().chain(&outputs[own].packaging.run);
        if let Some(later) = reach(outputs, needs).into_iter().find(comes_later) {
            let name = &outputs[later].name;
            test.kind =
                TestKind::NotRun(format!("it needs {name}, which is built from this package"));
        }
    }
    let for_tests = output.packaging.tests.iter().flat_map(|test| test.needs());
    let mut left = reach(outputs, every_need(&output).chain(for_tests));
    left.retain(|index| *index != own && !comes_later(index));
    let mut left = Vec::from_iter(left);
    while !left.is_empty() {
        let is_ready = |index: &usize| {
            to_build(outputs, *index).iter().all(|need| need == index || !left.contains(need))
        };
        let next = left.iter().position(is_ready).unwrap_or(0);
        output.siblings.push(outputs[left.remove(next)].clone());
    }
    if output.obstacle.is_none() {
        let obstacle = output.parts().find_map(|part| Some((&part.name, part.obstacle.as_ref()?)));
        output.obstacle = obstacle.map(|(name, why)| format!("it needs {name}: {why}"));
    }
    output
}

fn build_needs(output: &Output) -> impl Iterator<Item = &Requirement> {
    let builds = [Some(output), output.inherits.as_deref()].into_iter().flatten();
    builds.flat_map(|build| build.build.iter().chain(&build.host))
}

fn every_need(output: &Output) -> impl Iterator<Item = &Requirement> {
    build_needs(output).chain(&output.packaging.run).chain(&output.packaging.run_exports)
}

/// The outputs that must be there before this one's script runs.
fn to_build(outputs: &[Output], index: usize) -> BTreeSet<usize> {
    let mut found = reach(outputs, build_needs(&outputs[index]));
    found.remove(&index);
    found
}

/// The outputs that `needs` name, and all that those need.
fn reach<'a>(
    outputs: &'a [Output],
    needs: impl Iterator<Item = &'a Requirement>,
) -> BTreeSet<usize> {
    let (mut found, mut open) = (BTreeSet::new(), Vec::from_iter(needs));
    while let Some(need) = open.pop() {
        let index = outputs.iter().position(|output| output.name == need.name);
        if let Some(index) = index.filter(|index| found.insert(*index)) {
            open.extend(every_need(&outputs[index]));
        }
    }
    found
}

/// Why `output` is no build. `earlier` are the builds that its variant has already.
pub(super) fn idleness(output: &Output, earlier: &[Output]) -> Option<&'static str> {
    if output.compiles() {
        return None;
    }
    if !output.parts().any(Output::compiles) {
        return Some(match output.has_compiler() {
            false => "its `build` requirements have no C, C++ or CUDA compiler",
            true => "it has no build script",
        });
    }
    let is_run = |kind: &TestKind| !matches!(kind, TestKind::NotRun(_));
    let is_checked = |file: &String| {
        let has_file = |other: &Output| other.packaging.license_files.contains(file);
        earlier.iter().any(|other| other.sources == output.sources && has_file(other))
    };
    let inherits_alone = output.inherits.as_ref().is_some_and(|inherited| {
        inherited.compiles() && earlier.iter().all(|other| other.inherits != output.inherits)
    });
    let adds_a_check = inherits_alone
        || !output.script.trim().is_empty()
        || output.packaging.tests.iter().any(|test| is_run(&test.kind))
        || !output.packaging.license_files.iter().all(is_checked);
    if adds_a_check { None } else { Some("it has no script or test of its own") }
}
