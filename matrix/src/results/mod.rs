//! The result model, and what follows from it: causes, verdicts, baselines and merged shards.

mod baseline;
pub mod bench;
mod bundle;
mod causes;
pub mod codegen;
mod cover;
mod deprecations;
mod device_code;
mod faults;
mod feedstocks;
mod group;
mod json;
mod model;
mod modules;
mod neighbours;
mod numerics;
pub mod phrases;
pub mod review;
mod shards;
mod test_results;
mod verdict;

pub use baseline::{Baseline, FailOn, Trend};
pub use bundle::{Bundle, BundleCell};
pub use causes::{Explained, failure_groups};
pub use codegen::{KernelResources, ResourceChange, ResourceTable};
pub use cover::Sample;
pub use deprecations::{BreakingRelease, Deprecation};
pub use faults::{Fault, FaultKey, WaiverResult};
pub use feedstocks::{FeedstockReport, RecipePatch, UnbuiltStatus, UnbuiltVariant, VariantReport};
pub use group::group;
pub use model::{
    CellReport, Coverage, DEFAULT_OUT, DeviceBuild, Diagnostic, Lint, REPORT_FILE, REPORT_FILES,
    Report, Severity, Status, Work,
};
pub use modules::{Module, ModuleCheck};
pub use numerics::{CaseResult, CaseStatus, Executor};
pub use shards::{Joined, Part, join};
pub use test_results::{TestCounts, TestResult, TestStatus};
pub use verdict::{CellOutcome, Verdict};
