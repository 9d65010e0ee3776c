//! What the GPU's compiler made of each kernel.

use serde::{Deserialize, Serialize};

/// One entry of a cell's `codegen`: a kernel on one architecture.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct KernelResources {
    /// The source file that holds it.
    pub unit: String,
    /// The `__global__` function, with its template arguments.
    pub function: String,
    pub arch: String,
    /// Registers a thread. On AMD these are the vector and the accumulator registers.
    pub registers: u64,
    /// Bytes a thread that are stored because the registers ran out.
    pub spills: u64,
    /// Bytes of static shared memory a block.
    pub shared: u64,
    /// Bytes of local memory a thread.
    pub scratch: u64,
}
