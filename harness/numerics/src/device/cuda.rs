//! An NVIDIA GPU, through the driver alone.
//!
//! A library's own static runtime attaches to the same primary context, so the memory and the
//! stream made here are valid there.

use std::ffi::c_void;
use std::sync::Arc;
use std::{mem, ptr};

use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DevicePtrMut, DriverError, result, sys};

use super::{Device, Download, Launch, Stream};
use crate::{guarded::Guarded, verdict::Stop};

pub(super) struct Cuda {
    name: String,
    stream: Arc<CudaStream>,
    allocations: Vec<CudaSlice<u8>>,
    modules: Vec<sys::CUmodule>,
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
                modules: Vec::new(),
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

    fn upload(&mut self, Guarded { bytes, .. }: &Guarded) -> Result<*mut c_void, String> {
        let mut memory = self.stream.clone_htod(bytes).map_err(describe)?;
        let address = memory.device_ptr_mut(&self.stream).0;
        self.allocations.push(memory);
        Ok(ptr::without_provenance_mut(address as usize))
    }

    fn launch(&mut self, launch: &Launch<'_>) -> Result<(), Stop> {
        use sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES as SHARED;

        let (image, symbol, mut arguments) = launch.for_driver()?;
        let unloadable =
            |error| Stop::Unsupported(format!("{} cannot load it: {}", self.name, describe(error)));
        let refused = |error| Stop::Wrong(format!("the launch was refused: {}", describe(error)));
        // SAFETY: the image is a whole fat binary, and each argument has its parameter's size. What
        // the kernel does with them stays on the GPU.
        unsafe {
            let module = result::module::load_data(image.as_ptr().cast()).map_err(unloadable)?;
            self.modules.push(module);
            let kernel = result::module::get_function(module, symbol).map_err(unloadable)?;
            let (grid, block, stream) =
                (launch.grid.into(), launch.block.into(), self.stream.cu_stream());
            result::function::set_function_attribute(kernel, SHARED, launch.shared as i32)
                .and_then(|()| {
                    result::launch_kernel(
                        kernel,
                        grid,
                        block,
                        launch.shared,
                        stream,
                        &mut arguments,
                    )
                })
                .map_err(refused)
        }
    }

    fn finish(&mut self) -> Result<Vec<Download>, Stop> {
        let faulted = |error| Stop::Faulted(describe(error));
        let allocations = mem::take(&mut self.allocations);
        // Like a real caller, the copies wait for this stream only.
        let copies =
            allocations.iter().map(|memory| self.stream.clone_dtoh(memory).map(Download::from));
        let contents = copies.collect::<Result<_, _>>().map_err(faulted)?;
        self.stream.context().synchronize().map_err(faulted)?;
        for module in self.modules.drain(..) {
            // SAFETY: its kernel has ended, and it is not used again.
            unsafe { result::module::unload(module) }.map_err(faulted)?;
        }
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
