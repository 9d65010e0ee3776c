//! An NVIDIA GPU, through the driver alone.
//!
//! A library's own static runtime attaches to the same primary context, so the memory and the
//! stream made here are valid there.

use std::ffi::c_void;
use std::sync::Arc;
use std::{mem, ptr};

use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DevicePtrMut, DriverError, sys};

use super::{Device, Stream};

pub(super) struct Cuda {
    name: String,
    stream: Arc<CudaStream>,
    allocations: Vec<CudaSlice<u8>>,
}

impl Cuda {
    pub(super) fn open() -> Result<Self, String> {
        // SAFETY: this only loads the driver's library, without which any other call panics.
        if !unsafe { sys::is_culib_present() } {
            return Err("no NVIDIA driver: libcuda.so cannot be loaded".to_owned());
        }
        let open = || {
            let context = CudaContext::new(0)?;
            Ok(Self {
                name: context.name()?,
                stream: context.new_stream()?,
                allocations: Vec::new(),
            })
        };
        open().map_err(|error| format!("no usable NVIDIA GPU: {}", describe(error)))
    }
}

impl Device for Cuda {
    fn name(&self) -> &str {
        &self.name
    }

    fn stream(&self) -> Stream {
        Stream::Gpu(self.stream.cu_stream().cast())
    }

    fn upload(&mut self, bytes: &[u8]) -> Result<*mut c_void, String> {
        let mut memory = self.stream.clone_htod(bytes).map_err(describe)?;
        let address = memory.device_ptr_mut(&self.stream).0;
        self.allocations.push(memory);
        Ok(ptr::without_provenance_mut(address as usize))
    }

    fn finish(&mut self) -> Result<Vec<Vec<u8>>, String> {
        let allocations = mem::take(&mut self.allocations);
        // Like a real caller, the copies wait for this stream only.
        let copies = allocations.iter().map(|memory| self.stream.clone_dtoh(memory));
        let contents = copies.collect::<Result<_, _>>().map_err(describe)?;
        self.stream.context().synchronize().map_err(describe)?;
        Ok(contents)
    }

    fn incompatibilities(&self) -> &'static [&'static str] {
        &[
            "no kernel image is available",
            "driver version is insufficient",
            "PTX was compiled with an unsupported toolchain",
            "PTX JIT compiler library not found",
            "PTX JIT compilation was disabled",
            "not supported in the installed CUDA driver",
        ]
    }
}

fn describe(error: DriverError) -> String {
    match error.error_string() {
        Ok(text) => format!("{} ({:?})", text.to_string_lossy(), error.0),
        Err(_) => format!("{:?}", error.0),
    }
}
