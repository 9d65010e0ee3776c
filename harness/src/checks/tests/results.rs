//! From what the runners found to the entries of a report.

use std::collections::{BTreeSet, HashMap};

use kernel_matrix_cells::results::{TestResult, TestStatus};
use lazy_regex::{Captures, regex};

use super::{gpu_log::Problem, run::Test};
use crate::{
    cell::{Findings, Workspace},
    checks::{faults, import::demangle},
};

/// The log has all of a longer one.
const LONGEST_REASON: usize = 1000;
const LONGEST_KERNEL: usize = 120;

/// The results of one suite: for each test, the worst of its cards.
#[derive(Default)]
pub(super) struct SuiteResults {
    results: Vec<TestResult>,
    by_name: HashMap<String, usize>,
}

impl SuiteResults {
    /// `card` is named if the suite runs on several.
    pub(super) fn add(
        &mut self,
        workspace: &Workspace<'_>,
        mut tests: Vec<Test>,
        card: Option<&str>,
        findings: &mut Findings,
    ) {
        // Workers end in any order, but each has whole files.
        tests.sort_by_cached_key(|test| test.name.split("::").next().map(str::to_owned));
        for test in tests {
            let mut new = result(workspace, &test, findings);
            if let Some(card) = card {
                new.reason = new.reason.map(|reason| format!("{card}: {reason}"));
            }
            let Some(&index) = self.by_name.get(&new.name) else {
                self.by_name.insert(new.name.clone(), self.results.len());
                self.results.push(new);
                continue;
            };
            let old = &mut self.results[index];
            let (launches, seconds) = (old.launches + new.launches, old.seconds + new.seconds);
            if new.status < old.status {
                *old = new;
            }
            (old.launches, old.seconds) = (launches, seconds);
        }
    }

    /// Adds them to a cell's, where another suite may have tests of the same names.
    pub(super) fn append_to(self, all: &mut Vec<TestResult>, suite: &str) {
        let taken: BTreeSet<_> = all.iter().map(|result| result.name.clone()).collect();
        for mut result in self.results {
            if taken.contains(&result.name) {
                result.name = format!("{} ({suite})", result.name);
            }
            result.seconds = (result.seconds * 1000.0).round() / 1000.0;
            all.push(result);
        }
    }
}

fn result(workspace: &Workspace<'_>, test: &Test, findings: &mut Findings) -> TestResult {
    let paths = &workspace.paths;
    let mut reason = test.reason.as_deref().map(|reason| shorten(workspace, reason));
    let mut places = test.stack.clone();
    if let Some(problem) = &test.log.problem {
        let (message, whole) = describe(workspace, problem);
        reason = Some(whole);
        places = [problem.places.as_slice(), &problem.python].concat();
        if problem.is_fault {
            faults::diagnose(workspace, &places, &message, findings);
        }
    }
    if test.status != TestStatus::Fail {
        places.clear();
    }
    places.extend(test.defined_at.clone());
    let place = faults::own_places(workspace, &places).into_iter().next();
    TestResult {
        name: paths.shorten(&test.name),
        status: test.status,
        launches: test.log.launches,
        reason: reason.filter(|reason| !reason.is_empty()),
        file: place.as_ref().map(|(file, _)| paths.name(file)),
        line: place.map(|(_, line)| line),
        seconds: test.seconds,
    }
}

/// A problem's message with its kernel, and the same with its places too.
pub(super) fn describe(workspace: &Workspace<'_>, problem: &Problem) -> (String, String) {
    let plain =
        regex!(r"\b_Z\w+").replace_all(&problem.message, |at: &Captures<'_>| kernel_name(&at[0]));
    let mut message = shorten(workspace, &plain);
    if !problem.kernel.is_empty() && !problem.message.split(' ').any(|word| word == problem.kernel)
    {
        message = format!("{}: {message}", kernel_name(&problem.kernel));
    }
    let place = faults::describe(workspace, &problem.places).map(|at| format!("{at}: "));
    let python = faults::describe(workspace, &problem.python).map(|at| format!(" (from {at})"));
    let whole = format!("{}{message}{}", place.unwrap_or_default(), python.unwrap_or_default());
    (message, whole)
}

/// A kernel's signature, cut so that a reason keeps room for what went wrong.
fn kernel_name(symbol: &str) -> String {
    let whole = demangle(symbol);
    match whole.char_indices().nth(LONGEST_KERNEL) {
        Some((end, _)) => {
            format!("{}...", &whole[..whole[..end].rfind(">(").map_or(end, |at| at + 2)])
        }
        None => whole,
    }
}

fn shorten(workspace: &Workspace<'_>, reason: &str) -> String {
    workspace.paths.shorten(reason).chars().take(LONGEST_REASON).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_signature_loses_its_parameters() {
        assert_eq!(kernel_name("_Z4fillPi"), "fill(int*)");
        assert_eq!(kernel_name(&format!("_Z1kIdEv{}", "Pi".repeat(50))), "void k<double>(...");
    }
}
