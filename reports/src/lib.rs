//! The result model and its renderings. Nothing here runs anything.
//!
//! This crate is a part of the `kernel-matrix` binary and has no stable Rust interface.
#![doc(hidden)]

mod bundle;
mod causes;
mod codegen;
mod deprecations;
mod findings;
mod model;
mod numerics;
mod shards;
pub mod text;

pub use bundle::{Bundle, BundleCell};
pub use causes::failure_groups;
pub use codegen::KernelResources;
pub use deprecations::{BreakingRelease, Deprecation};
pub use model::{
    CellReport, Coverage, DeviceBuild, Diagnostic, Lint, REPORT_FILE, REPORT_FILES, Report,
    Severity, Status, Verdict,
};
pub use numerics::{CaseResult, CaseStatus, Executor};
pub use shards::Part;
