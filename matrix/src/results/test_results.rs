//! The outcomes of the subject's own tests in one cell.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
