//! Times the built-in kernels of several libraries on an NVIDIA GPU, turn by turn.

mod ceilings;

use std::{ffi::c_void, path::PathBuf, ptr, sync::Arc};

use cudarc::driver::{CudaContext, CudaGraph, CudaSlice, CudaStream, DevicePtr, sys};
use kernel_matrix_cells::results::bench::{Bench, Timing};
use kernel_matrix_kernels::{Addresses, Case, KM_OK, Role, Workload, workloads};
use kernel_matrix_tensors::Value;

use crate::{
    device::Stream,
    library::{Library, LoadError, Status},
};

/// Libraries take turns, so that a drift of the clocks falls on all alike.
const ROUNDS: usize = 15;
/// A sample repeats a short call to last about this long.
const SAMPLE_SECONDS: f64 = 2e-3;
/// Of each output, about this many elements are looked at.
const INSPECTED: usize = 10_000;

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Each library comes with the name of its toolkit, oldest first. The libraries' code runs in this
/// process, so call this in a child.
pub fn run(libraries: &[(String, PathBuf)]) -> Result<Bench, Failure> {
    crate::probe(kernel_matrix_cells::results::Executor::Cuda)?;
    let context = CudaContext::new(0)?;
    // SAFETY: there is one stream, so nothing needs the events that would order several.
    unsafe { context.disable_event_tracking() };
    let timer = Timer { stream: context.new_stream()? };
    let mut loaded = Vec::new();
    for (toolkit, path) in libraries {
        let library = Library::load(path)
            .map_err(|(LoadError::UndefinedSymbol(why) | LoadError::Other(why))| why);
        loaded.push((toolkit.as_str(), library?));
    }
    let ceilings = ceilings::measure(&timer)?;
    let timings = workloads().map(|workload| {
        let name = format!("{} {}", workload.kernel, workload.case.name);
        timer.time(&workload, &loaded).map_err(|why| format!("{name}: {why}"))
    });
    let toolkits = libraries.iter().map(|(toolkit, _)| toolkit.clone()).collect();
    Ok(Bench::new(context.name()?, ceilings, toolkits, timings.collect::<Result<_, _>>()?))
}

struct Timer {
    stream: Arc<CudaStream>,
}

impl Timer {
    fn time(&self, workload: &Workload, libraries: &[(&str, Library)]) -> Result<Timing, Failure> {
        let Workload { case, contents, .. } = workload;
        let arrays = contents.iter().map(|bytes| self.stream.clone_htod(bytes));
        let mut arrays = arrays.collect::<Result<Vec<_>, _>>()?;
        let mut addresses = Addresses::default();
        addresses.arrays.extend(
            case.arrays.iter().zip(&arrays).map(|(a, memory)| (a.name, self.address(memory))),
        );
        if case.takes_workspace {
            for (_, library) in libraries {
                let args = case.args(&addresses);
                // SAFETY: a case makes the struct of its own operation.
                let answer = unsafe { library.workspace_size(case.operation, &args, self.raw()) };
                let (status, bytes) = answer?;
                accepted(status)?;
                addresses.workspace_bytes = addresses.workspace_bytes.max(bytes);
            }
        }
        let workspace = self.stream.alloc_zeros::<u8>(addresses.workspace_bytes.max(1))?;
        addresses.arrays.push((Addresses::WORKSPACE, self.address(&workspace)));

        let (mut graphs, mut first) = (Vec::new(), None);
        for (toolkit, library) in libraries {
            let args = case.args(&addresses);
            // SAFETY: as above, and the arrays have the sizes that the struct states.
            let call = || accepted(unsafe { library.launch(case.operation, &args, self.raw()) }?);
            for (memory, bytes) in arrays.iter_mut().zip(contents) {
                self.stream.memcpy_htod(bytes, memory)?;
            }
            call()?;
            let sums = self.magnitudes(case, &arrays)?;
            let (name, expected) = first.get_or_insert((toolkit, sums.clone()));
            // The cases have checked each library closely; this is for paths that only size reaches.
            if !sums
                .iter()
                .zip(expected)
                .all(|(sum, expected)| (sum - *expected).abs() < 1e-3 * *expected)
            {
                return Err(format!(
                    "with {toolkit}, its outputs are not finite, or not those of {name}"
                )
                .into());
            }
            let once = self.graph(1, call)?;
            let calls =
                (SAMPLE_SECONDS / self.least(|| Ok(once.launch()?))?).clamp(1.0, 100.0) as usize;
            // The same number for all, or the cost of starting a graph would tell them apart.
            let calls = graphs.first().map_or(calls, |(_, calls)| *calls);
            graphs.push((self.graph(calls, call)?, calls));
        }

        let mut microseconds = vec![Vec::new(); graphs.len()];
        for _ in 0..ROUNDS {
            for ((graph, calls), samples) in graphs.iter().zip(&mut microseconds) {
                // The first replay keeps the GPU busy while the timed one is queued.
                graph.launch()?;
                samples.push(1e6 * self.seconds(|| Ok(graph.launch()?))? / *calls as f64);
            }
        }
        Ok(Timing {
            kernel: workload.kernel.to_owned(),
            workload: case.name.clone(),
            bytes: contents.iter().map(Vec::len).sum::<usize>() as f64,
            fmas: workload.fmas as f64,
            exps: workload.exps as f64,
            microseconds,
        })
    }

    /// For each output, the sum of the magnitudes of some of its elements.
    fn magnitudes(&self, case: &Case, arrays: &[CudaSlice<u8>]) -> Result<Vec<f64>, Failure> {
        let mut sums = Vec::new();
        for (array, memory) in
            case.arrays.iter().zip(arrays).filter(|(a, _)| a.role == Role::Output)
        {
            let bytes = self.stream.clone_dtoh(memory)?;
            let elements = bytes.rchunks(array.dtype.size());
            let step = (elements.len() / INSPECTED) | 1;
            sums.push(
                elements
                    .step_by(step)
                    .map(|element| Value::decode(array.dtype, element).as_f64().abs())
                    .sum(),
            );
        }
        Ok(sums)
    }

    /// Replaying a graph leaves out the host's share of each launch.
    fn graph(
        &self,
        calls: usize,
        call: impl Fn() -> Result<(), Failure>,
    ) -> Result<CudaGraph, Failure> {
        self.stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)?;
        let called = (0..calls).try_for_each(|_| call());
        let flags = sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
        let graph = self.stream.end_capture(flags);
        called?;
        Ok(graph?.ok_or("it launched nothing")?)
    }

    fn seconds(&self, work: impl FnOnce() -> Result<(), Failure>) -> Result<f64, Failure> {
        let event = || self.stream.record_event(Some(sys::CUevent_flags::CU_EVENT_DEFAULT));
        let start = event()?;
        work()?;
        Ok(f64::from(start.elapsed_ms(&event()?)?) / 1e3)
    }

    /// The shortest of a few tries.
    fn least(&self, mut work: impl FnMut() -> Result<(), Failure>) -> Result<f64, Failure> {
        (0..8).try_fold(f64::INFINITY, |least, _| Ok(least.min(self.seconds(&mut work)?)))
    }

    fn address(&self, memory: &CudaSlice<u8>) -> *mut c_void {
        ptr::without_provenance_mut(memory.device_ptr(&self.stream).0 as usize)
    }

    fn raw(&self) -> Stream {
        Stream::Gpu(self.stream.cu_stream().cast())
    }
}

fn accepted(Status { code, message }: Status) -> Result<(), Failure> {
    if code == KM_OK as i32 { Ok(()) } else { Err(message.into()) }
}
