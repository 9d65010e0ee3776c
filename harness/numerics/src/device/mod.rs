//! The executors: where a case's arrays live while it runs.

mod cpu;
mod cuda;
#[cfg(feature = "hip")]
mod hip;

use std::ffi::c_void;

use kernel_matrix_reports::Executor;

pub(crate) trait Device {
    fn name(&self) -> &str;

    fn stream(&self) -> Stream;

    /// Copies `bytes` to a new allocation that is aligned to 256, and returns its address.
    fn upload(&mut self, bytes: &[u8]) -> Result<*mut c_void, String>;

    /// Waits for the device, frees every allocation, and returns what each held, in order.
    fn finish(&mut self) -> Result<Vec<Vec<u8>>, String>;

    /// How the runtime's errors read when a sound binary does not suit this device or driver.
    fn incompatibilities(&self) -> &'static [&'static str];
}

/// Which of an operation's two entry points to call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stream {
    Host,
    /// A `cudaStream_t` or `hipStream_t`.
    Gpu(*mut c_void),
}

/// The executor's first device, or why there is none.
pub(crate) fn open(executor: Executor) -> Result<Box<dyn Device>, String> {
    match executor {
        Executor::Cpu => Ok(Box::new(cpu::Cpu::default())),
        Executor::Ptx => Err("the PTX executor is not connected".to_owned()),
        Executor::Cuda => Ok(Box::new(cuda::Cuda::open()?)),
        #[cfg(feature = "hip")]
        Executor::Hip => Ok(Box::new(hip::Hip::open()?)),
        #[cfg(not(feature = "hip"))]
        Executor::Hip => Err("built without the `hip` feature".to_owned()),
    }
}
