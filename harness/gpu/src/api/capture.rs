//! Stream capture.

use crate::{
    abi::{Handle, Out},
    capture::{RELAXED, THREAD_MODE},
    gpu::{Gpu, asynchronous, runtime},
    status::{Outcome, Status},
    stream::{LEGACY, Position},
};

/// Gives a stream's `cudaStreamCaptureStatus`, and its place in a capture that is still valid.
pub(super) fn inquire<'a>(
    gpu: &'a mut Gpu,
    stream: Handle,
    status: &Out<i32>,
) -> Outcome<Option<&'a Position>> {
    gpu.current_card()?;
    let handle = gpu.stream(stream)?.0;
    if handle == LEGACY && !gpu.captures.is_empty() && !gpu.blocking_captures().is_empty() {
        return Err(Status::CAPTURE_IMPLICIT);
    }
    match &gpu.streams[&handle].position {
        None => status.set(0).map(|()| None),
        Some(at) if gpu.captures[&at.graph].is_invalid => status.set(2).map(|()| None),
        Some(at) => status.set(1).map(|()| Some(at)),
    }
}

/// The nodes stay where they are until the stream's next call.
fn describe(
    at: &Position,
    id: &Out<Handle>,
    graph: &Out<Handle>,
    after: &Out<*const Handle>,
    count: &Out<usize>,
) {
    id.offer(at.graph);
    graph.offer(at.graph);
    after.offer(at.after.as_ptr());
    count.offer(at.after.len());
}

#[unsafe(no_mangle)]
extern "C" fn cudaStreamBeginCapture(stream: Handle, mode: i32) -> Status {
    runtime(|gpu| gpu.begin_capture(stream, mode))
}

#[unsafe(no_mangle)]
extern "C" fn cudaStreamEndCapture(stream: Handle, graph: Out<Handle>) -> Status {
    runtime(|gpu| {
        graph.offer(0);
        graph.set(gpu.end_capture(stream)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaStreamIsCapturing(stream: Handle, status: Out<i32>) -> Status {
    asynchronous(|gpu| inquire(gpu, stream, &status).map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn cudaStreamGetCaptureInfo(
    stream: Handle,
    status: Out<i32>,
    id: Out<Handle>,
    graph: Out<Handle>,
    after: Out<*const Handle>,
    edges: Out<usize>,
    count: Out<usize>,
) -> Status {
    edges.offer(0);
    cudaStreamGetCaptureInfo_v2(stream, status, id, graph, after, count)
}

#[unsafe(no_mangle)]
extern "C" fn cudaStreamGetCaptureInfo_v3(
    stream: Handle,
    status: Out<i32>,
    id: Out<Handle>,
    graph: Out<Handle>,
    after: Out<*const Handle>,
    edges: Out<usize>,
    count: Out<usize>,
) -> Status {
    cudaStreamGetCaptureInfo(stream, status, id, graph, after, edges, count)
}

#[unsafe(no_mangle)]
extern "C" fn cudaStreamGetCaptureInfo_v2(
    stream: Handle,
    status: Out<i32>,
    id: Out<Handle>,
    graph: Out<Handle>,
    after: Out<*const Handle>,
    count: Out<usize>,
) -> Status {
    asynchronous(|gpu| {
        inquire(gpu, stream, &status)?.inspect(|at| describe(at, &id, &graph, &after, &count));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaStreamGetCaptureInfo_cuda12(
    stream: Handle,
    status: Out<i32>,
    id: Out<Handle>,
) -> Status {
    asynchronous(|gpu| {
        inquire(gpu, stream, &status)?.inspect(|at| id.offer(at.graph));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaThreadExchangeStreamCaptureMode(mode: Out<i32>) -> Status {
    asynchronous(|_| match mode.get()? {
        new @ 0..=RELAXED => mode.set(THREAD_MODE.replace(new)),
        _ => Err(Status::INVALID_VALUE),
    })
}
