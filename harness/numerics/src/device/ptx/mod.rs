//! The PTX executor as a device.

mod runtime;
mod state;

use std::{ffi::c_void, fs, mem, ops::Range, path::PathBuf, ptr, sync::Mutex};

use kernel_matrix_ptx::Module;

use self::state::State;
use super::{Device, Download, Launch, Stream};
use crate::{
    case_tables::Image,
    guarded::{Guarded, Start},
    library::Library,
    verdict::Stop,
};

/// C source that takes the place of the CUDA runtime in a library for the `ptx` executor.
pub const STAND_IN: &str = include_str!("stand_in.c");
/// The stream that launchers are given. It is never dereferenced.
const STREAM: *mut c_void = ptr::without_provenance_mut(0x5712);

/// What a file of PTX holds.
pub struct PtxFile {
    /// Each kernel's symbol, and the sizes of its parameters.
    pub kernels: Vec<(String, Vec<usize>)>,
}

impl PtxFile {
    pub fn parse(text: &str) -> Result<Self, String> {
        let module = parse(text)?;
        let kernels = module.kernels().map(|kernel| {
            (kernel.name().to_owned(), kernel.parameters().iter().map(|p| p.size).collect())
        });
        Ok(Self { kernels: kernels.collect() })
    }
}

pub(super) struct Ptx {
    /// Never freed, since a library that is connected to it is never unloaded.
    state: &'static Mutex<State>,
    allocations: Vec<Allocation>,
}

/// The executor knows bounds to the byte, so the guard bands stay on the host.
struct Allocation {
    address: u64,
    bytes: Vec<u8>,
    array: Range<usize>,
}

impl Ptx {
    pub(super) fn open() -> Self {
        Self { state: Box::leak(Box::default()), allocations: Vec::new() }
    }
}

impl Device for Ptx {
    fn name(&self) -> &str {
        "the PTX executor"
    }

    fn stream(&self) -> Stream {
        Stream::Gpu(STREAM)
    }

    fn connect(&mut self, library: &Library, ptx: &[PathBuf]) -> Result<(), String> {
        let read = |file: &PathBuf| {
            parse(&fs::read_to_string(file).map_err(|e| format!("{}: {e}", file.display()))?)
        };
        runtime::connect(library, self.state, ptx.iter().map(read).collect::<Result<_, _>>()?)
    }

    fn upload(&mut self, buffer: &Guarded) -> Result<*mut c_void, String> {
        let (memory, array) = (&mut state::lock(self.state).memory, buffer.array.clone());
        let address = memory.allocate(&buffer.name, array.len(), array.start % 256);
        if buffer.start == Start::Filled && !array.is_empty() {
            memory.write(address, &buffer.bytes[array.clone()]).map_err(|fault| fault.message)?;
        }
        let base = ptr::without_provenance_mut(address as usize - array.start);
        self.allocations.push(Allocation { address, bytes: buffer.bytes.clone(), array });
        Ok(base)
    }

    fn launch(&mut self, launch: &Launch<'_>) -> Result<(), Stop> {
        let Image::Ptx(text) = launch.image else {
            return Err(Stop::Machine("it was given no PTX".to_owned()));
        };
        let shared = launch.shared as usize;
        let request = kernel_matrix_ptx::Launch {
            grid: launch.grid,
            block: launch.block,
            dynamic_shared: shared,
            max_dynamic_shared: Some(shared),
            arguments: launch.arguments.clone(),
        };
        let module = parse(text).map_err(Stop::Unsupported)?;
        state::lock(self.state).execute(&module, launch.symbol, &request)
    }

    fn finish(&mut self) -> Result<Vec<Download>, Stop> {
        let mut state = state::lock(self.state);
        let (stopped, memory) = (state.stopped.take(), &mut state.memory);
        let download = |Allocation { address, mut bytes, array }| {
            let mut unwritten = None;
            if !array.is_empty() {
                unwritten = memory.first_unwritten(address, array.len());
                memory.read(address, &mut bytes[array]).map_err(Stop::Caught)?;
            }
            memory.free(address).map_err(Stop::Caught)?;
            Ok(Download { bytes, unwritten })
        };
        let contents: Vec<_> = mem::take(&mut self.allocations).into_iter().map(download).collect();
        stopped.map_or_else(|| contents.into_iter().collect(), Err)
    }

    fn incompatibilities(&self) -> &'static [&'static str] {
        &[]
    }
}

fn parse(text: &str) -> Result<Module, String> {
    Module::parse(text).map_err(|error| format!("the PTX executor cannot read this PTX: {error}"))
}
