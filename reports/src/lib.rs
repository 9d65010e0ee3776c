mod numerics;

pub use numerics::{CaseResult, CaseStatus, Executor};
