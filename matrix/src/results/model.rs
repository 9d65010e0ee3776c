//! `report.json`.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, schema_for};
use serde::{Deserialize, Serialize};

use super::{
    Baseline, CaseResult, CaseStatus, Deprecation, Executor, Fault, FeedstockReport,
    KernelResources, Module, Part, Sample, TestResult, Trend, WaiverResult, causes::causes,
    deprecations::deprecations, feedstocks::comparable, json::read_versioned,
};
use crate::{Axis, Cause, Coordinates, InputError, Stage, Version};

/// Where a run's report goes unless `--out` says otherwise.
pub const DEFAULT_OUT: &str = "kernel-matrix-out";
pub const REPORT_FILE: &str = "report.json";
/// The file of each format, in the order of writing: where `report.json` stands, the others do.
pub const REPORT_FILES: [&str; 6] =
    ["report.html", "report.md", "junit.xml", "report.sarif", "support.md", REPORT_FILE];
const SCHEMA: u64 = 1;

/// The results of one run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    #[schemars(range(min = 1, max = SCHEMA))]
    schema: u64,
    /// The version of kernel-matrix that wrote it.
    pub tool: String,
    pub subject: String,
    pub cells: Vec<CellReport>,
    pub causes: Vec<Cause>,
    pub deprecations: Vec<Deprecation>,
    /// Those of all cells together. One that waived nothing is unused.
    #[serde(default)]
    pub waivers: Vec<WaiverResult>,
    /// The kinds of warning that count as a breakage in this run.
    pub deny: Vec<Lint>,
    /// What holds for the whole run, such as a step of a recipe that could not be followed.
    #[serde(default)]
    pub notes: Vec<String>,
    /// The subject's folder within its repository, which the file names of diagnostics start from.
    #[serde(default)]
    pub folder: Option<String>,
    #[serde(default)]
    pub shard: Option<Part>,
    /// Why the shards that were merged do not add up to one run.
    #[serde(default)]
    pub shard_problems: Vec<String>,
    #[serde(default)]
    pub baseline: Option<Baseline>,
    #[serde(default)]
    pub cover: Option<Sample>,
    /// Those of `feedstock`, or the one of `blame` or `fix`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub feedstocks: Vec<FeedstockReport>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Lint {
    Deprecated,
}

/// A cell's verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Pass,
    /// The subject is at fault, and a real build would fail too.
    Fail,
    /// Upstream has no such combination.
    Unsupported,
    /// It could not be checked.
    #[default]
    Error,
}

/// The result of one cell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CellReport {
    /// Unique in its report, and the name of its folder under `cells/`.
    pub id: String,
    pub subject: String,
    pub torch: Option<Version>,
    pub cuda: Option<Version>,
    pub rocm: Option<Version>,
    pub gcc: Option<Version>,
    pub python: Option<Version>,
    pub glibc: Option<Version>,
    /// The release that the build imported, or else the one that was named.
    pub setuptools: Option<Version>,
    /// Whether the run named a setuptools for this cell. Only then does it tell cells apart.
    pub setuptools_named: bool,
    /// The architectures that the build's commands name.
    pub arch: Vec<String>,
    /// The conda-forge variants, by their names in `.ci_support`, that this cell stands for.
    pub variants: Vec<String>,
    /// The `name` of its entry in `feedstocks`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub feedstock: Option<String>,
    pub status: Status,
    /// Where the cell failed or could not go on.
    pub stage: Option<Stage>,
    /// Why the status is not `pass`.
    pub reason: Option<String>,
    /// The reason of the `[[expect-fail]]` that covers this outcome.
    pub expected_failure: Option<String>,
    /// How it compares with the baseline, if it fails now or did then.
    pub trend: Option<Trend>,
    /// The stages that ran, and whether each checked all that a real build would.
    pub stages: BTreeMap<Stage, Coverage>,
    /// Whether `--until` or `--only` left sources out, so that a `pass` is only of what ran.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stopped_early: bool,
    /// Where this cell differs from a real installation, and what it left unchecked.
    pub notes: Vec<String>,
    /// Those of `notes` that are about its toolchains, and ask nothing of the subject.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub toolchain_notes: Vec<String>,
    pub diagnostics: Vec<Diagnostic>,
    /// The libraries and programs that the build made.
    pub modules: Vec<Module>,
    pub numerics: Vec<CaseResult>,
    pub tests: Vec<TestResult>,
    /// What the tests ran on, such as `emulated sm_90`.
    pub tested_on: Vec<String>,
    /// The kernels that the build compiled and no test launched.
    pub unlaunched_kernels: Vec<String>,
    /// Each `[[waiver]]`, if the emulated GPU ran a kernel.
    pub waivers: Vec<WaiverResult>,
    /// What `bundle` packs for this cell.
    pub device_build: Option<DeviceBuild>,
    /// What `bundle` packs for the `[[case]]` tables of this cell.
    pub case_build: Option<DeviceBuild>,
    /// Empty unless the subject keeps code-generation snapshots.
    pub codegen: Vec<KernelResources>,
    /// The snapshots that this cell proposes for `review`, relative to the project.
    pub pending_snapshots: Vec<String>,
    /// The log, relative to the report's folder.
    pub log: Option<String>,
    /// A command that checks this cell alone.
    pub reproduce: Option<String>,
    /// The same for any checkout of its feedstock. Files from elsewhere have only their names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub portable_reproduce: Option<String>,
    pub seconds: f64,
    pub work: Work,
}

/// What it took to reach a cell's verdict. No verdict or comparison depends on it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Work {
    /// Compile commands that ran.
    pub compiled: u32,
    /// Compile commands that the build cache answered.
    pub reused: u32,
    /// Always 0. Reports of version 0.1.0 count compiles that were repeated without a shortcut.
    pub confirmed: u32,
    /// Always empty. Reports of version 0.1.0 name the shortcuts that it took.
    pub shortcuts: Vec<String>,
}

/// How much of a stage was checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Coverage {
    Full,
    /// The cell's notes say what was left out.
    Partial,
}

/// A cell's device library and the snapshots it is to be checked against.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct DeviceBuild {
    pub executor: Executor,
    /// Relative to the report's folder.
    pub library: String,
    pub library_sha256: String,
    /// Relative to the report's folder.
    pub snapshots: String,
    pub snapshots_sha256: String,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

/// One message of a compiler, a linker, `setup.py` or the import check.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Diagnostic {
    pub severity: Severity,
    /// Relative to the subject or, like `<torch>/include/ATen/Dispatch.h`, to a toolchain.
    pub file: Option<String>,
    pub line: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub column: Option<u32>,
    pub message: String,
    /// The text of that line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The place in a header where it arose, when `file` is the subject's code that led there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    /// The source file that was being compiled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    /// A script that runs the failed command again, for as long as the cell's build folder stays.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub script: Option<String>,
    /// Set for a fault that the emulated GPU found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<Fault>,
    /// Set for the flag or the architecture that the cell's other errors likely follow from.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_likely_cause: bool,
}

impl Diagnostic {
    /// A message that belongs to no place.
    pub fn new(severity: Severity, message: impl Into<String>) -> Self {
        let message = message.into();
        Self {
            severity,
            file: None,
            line: None,
            column: None,
            message,
            source: None,
            origin: None,
            unit: None,
            script: None,
            fault: None,
            is_likely_cause: false,
        }
    }

    /// The file, if it is one of the subject's.
    pub fn own_file(&self) -> Option<&str> {
        self.file.as_deref().filter(|file| !file.starts_with(['<', '/']))
    }
}

impl Report {
    pub fn new(subject: String, cells: Vec<CellReport>) -> Self {
        let tool = env!("CARGO_PKG_VERSION").to_owned();
        Self { schema: SCHEMA, tool, subject, cells, ..Self::default() }.analysed()
    }

    /// The report with the causes that its own cells show. A comparison with a baseline is dropped,
    /// since it was made of the cells as they stood before.
    pub(super) fn analysed(mut self) -> Self {
        self.baseline = None;
        self.cells.iter_mut().for_each(|cell| cell.trend = None);
        self.waivers = WaiverResult::merged(self.cells.iter().flat_map(|cell| &cell.waivers));
        let is_sparse = self.left_out() > 0;
        let causes = comparable(&self.cells).flat_map(|cells| causes(cells, is_sparse)).collect();
        self.with_causes(causes)
    }

    /// The report with causes that were found by a search.
    pub fn with_causes(self, causes: Vec<Cause>) -> Self {
        Self { deprecations: deprecations(&self.cells, &causes), causes, ..self }
    }

    pub(super) fn denies_deprecations(&self) -> bool {
        self.deny.contains(&Lint::Deprecated)
    }

    pub fn schema() -> Schema {
        schema_for!(Self)
    }

    pub fn parse(text: &str) -> Result<Self, InputError> {
        read_versioned(text, "schema", SCHEMA)
    }

    pub fn has_unexpected_failure(&self) -> bool {
        self.cells.iter().any(|cell| cell.status == Status::Fail && cell.is_surprise())
    }
}

impl CellReport {
    pub fn version(&self, axis: Axis) -> Option<&Version> {
        match axis {
            Axis::Torch => self.torch.as_ref(),
            Axis::Cuda => self.cuda.as_ref(),
            Axis::Rocm => self.rocm.as_ref(),
            Axis::Gcc => self.gcc.as_ref(),
            Axis::Python => self.python.as_ref(),
            Axis::Glibc => self.glibc.as_ref(),
            Axis::Setuptools if self.setuptools_named => self.setuptools.as_ref(),
            Axis::Setuptools => None,
        }
    }

    pub fn coordinates(&self) -> Coordinates {
        Axis::ALL.into_iter().filter_map(|axis| Some((axis, self.version(axis)?.clone()))).collect()
    }

    pub fn set_coordinates(&mut self, at: &Coordinates) {
        [self.torch, self.cuda, self.rocm, self.gcc, self.python, self.glibc, self.setuptools] =
            Axis::ALL.map(|axis| at.get(&axis).cloned());
        self.setuptools_named = self.setuptools.is_some();
    }

    /// Whether it passed, and was built to the end.
    pub fn works(&self) -> bool {
        self.status == Status::Pass && !self.stopped_early
    }

    /// Whether it is known to work or known to fail.
    pub fn has_verdict(&self) -> bool {
        self.works() || self.status == Status::Fail
    }

    /// Whether it failed unexpectedly, or passed when it was expected to fail.
    pub fn is_surprise(&self) -> bool {
        match self.status {
            Status::Fail => self.expected_failure.is_none(),
            Status::Pass => self.expected_failure.is_some(),
            Status::Unsupported | Status::Error => false,
        }
    }

    pub fn failed_cases(&self) -> impl Iterator<Item = &CaseResult> {
        self.numerics.iter().filter(|case| case.status == CaseStatus::Fail)
    }

    /// Fails the cell at the numerics stage if any of its cases failed.
    pub fn settle_numerics(&mut self) {
        let failed = self.failed_cases().count();
        if failed > 0 {
            let mut reason = format!("{failed} of {} cases failed", self.numerics.len());
            if let (Some(Stage::Test), Some(of_tests)) = (self.stage, &self.reason) {
                reason = format!("{reason}; {of_tests}");
            }
            (self.status, self.stage) = (Status::Fail, Some(Stage::Numerics));
            self.reason = Some(reason);
        }
    }
}
