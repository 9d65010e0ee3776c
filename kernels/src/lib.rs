//! The three built-in kernels as data: their sources, their seeded cases, and the answers of
//! their double-precision references. `docs/numerics.md` explains how these fit together.

mod bindings;
mod case;
mod deform_attn;
mod dtype;
mod normalize;
mod problem;
mod random;
mod sinkhorn;
mod snapshot;
mod tensor;
mod workload;

pub use bindings::abi::{KM_DEVICE_ERROR, KM_OK, km_status};
pub use case::{Addresses, Args, Array, Case, Role};
pub use dtype::Dtype;
pub use problem::{Problem, problems};
pub use random::{Random, hash};
pub use snapshot::SnapshotError;
pub use tensor::Expected;
pub use workload::{Workload, workloads};

/// Every file that building and checking the kernels needs, by path from their folder.
pub static FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/files.rs"));
