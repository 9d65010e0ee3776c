//! The three built-in kernels as data: their sources, their seeded cases, and the answers of
//! their double-precision references. `docs/numerics.md` explains how these fit together.

mod bindings;
mod case;
mod deform_attn;
mod expected;
mod normalize;
mod problem;
mod random;
mod sinkhorn;
mod snapshot;
mod workload;

pub use bindings::abi::{KM_DEVICE_ERROR, KM_OK, km_status};
pub use case::{Addresses, Args, Array, Case, Role};
pub use expected::Expected;
pub use kernel_matrix_tensors::Dtype;
pub use problem::{Problem, problems};
pub use random::{Random, hash};
pub use snapshot::SnapshotError;
pub use workload::{Workload, workloads};

/// Every file that building and checking the kernels needs, by path from their folder.
pub static FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/files.rs"));
