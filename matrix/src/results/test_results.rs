//! The outcomes of the subject's own tests in one cell.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CellReport, Status};
use crate::Stage;

/// How a test ended. The worst comes first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum TestStatus {
    /// It failed by its own account, or a kernel that it launched had a fault.
    Fail,
    /// It reached something that is not emulated, or ran out of its time.
    NotRun,
    /// The suite itself left it out.
    Skipped,
    Pass,
}

impl fmt::Display for TestStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Fail => "fail",
            Self::NotRun => "not-run",
            Self::Skipped => "skipped",
            Self::Pass => "pass",
        })
    }
}

/// One entry of a cell's `tests`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestResult {
    /// The same in every cell that has the test.
    pub name: String,
    pub status: TestStatus,
    /// How many of the subject's kernels it launched, counting each launch.
    pub launches: u64,
    /// Why it failed, was skipped or was not run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Where it failed, or else where it is defined. Relative to the subject.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    #[serde(default)]
    pub seconds: f64,
}

/// How many tests ended in each way, and how many kernel launches they made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct TestCounts {
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
    pub not_run: usize,
    pub launches: u64,
}

impl TestCounts {
    pub fn of<'a>(tests: impl IntoIterator<Item = &'a TestResult>) -> Self {
        let mut counts = Self::default();
        for test in tests {
            match test.status {
                TestStatus::Pass => counts.passed += 1,
                TestStatus::Fail => counts.failed += 1,
                TestStatus::Skipped => counts.skipped += 1,
                TestStatus::NotRun => counts.not_run += 1,
            }
            counts.launches = counts.launches.saturating_add(test.launches);
        }
        counts
    }
}

impl fmt::Display for TestCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { passed, failed, skipped, not_run, launches } = self;
        write!(f, "{passed} passed, {failed} failed, {skipped} skipped, {not_run} not run; ")?;
        write!(f, "{launches} kernel launch{}", if *launches == 1 { "" } else { "es" })
    }
}

impl CellReport {
    pub fn tests_with(&self, status: TestStatus) -> impl Iterator<Item = &TestResult> {
        self.tests.iter().filter(move |test| test.status == status)
    }

    /// The worst result of the test with this name.
    pub fn test(&self, name: &str) -> Option<&TestResult> {
        self.tests.iter().filter(|test| test.name == name).min_by_key(|test| test.status)
    }

    /// The failed tests, if they are what the cell failed for.
    pub fn tests_at_fault(&self) -> impl Iterator<Item = &TestResult> {
        let is_at_fault = self.status == Status::Fail && self.stage == Some(Stage::Test);
        self.tests_with(TestStatus::Fail).filter(move |_| is_at_fault)
    }

    /// Whether it is a GPU build whose tests launched no kernel at all.
    pub fn launched_nothing(&self) -> bool {
        let is_for_gpu = self.cuda.is_some() || self.rocm.is_some();
        is_for_gpu && !self.tests.is_empty() && self.tests.iter().all(|test| test.launches == 0)
    }

    /// Whether its tests show less than they would on a real GPU.
    pub fn is_tested_in_part(&self) -> bool {
        self.launched_nothing() || self.tests_with(TestStatus::NotRun).next().is_some()
    }
}
