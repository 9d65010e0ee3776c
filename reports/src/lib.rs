//! The result model and its renderings. Nothing here runs anything.
//!
//! This crate is a part of the `kernel-matrix` binary and has no stable Rust interface.
#![doc(hidden)]

mod advice;
mod alerts;
mod baseline;
pub mod bench;
mod bundle;
mod causes;
mod codegen;
mod cover;
mod deprecations;
mod findings;
mod format;
pub mod github;
mod html;
pub mod jobs;
mod json;
mod junit;
mod markdown;
mod model;
mod neighbours;
mod numerics;
pub mod review;
mod sarif;
mod shards;
pub mod text;
mod verdict;
mod words;

pub use advice::next_command;
pub use baseline::{Baseline, FailOn, Trend};
pub use bundle::{Bundle, BundleCell};
pub use causes::failure_groups;
pub use codegen::{KernelResources, ResourceChange, ResourceTable};
pub use cover::Sample;
pub use deprecations::{BreakingRelease, Deprecation};
pub use format::{Format, Logs};
pub use model::{
    CellReport, Coverage, DeviceBuild, Diagnostic, Lint, REPORT_FILE, Report, Severity, Status,
    Work,
};
pub use numerics::{CaseResult, CaseStatus, Executor};
pub use shards::{Joined, Part, join};
pub use verdict::Verdict;
