//! Streams and events.

use super::context::context_of;
use crate::{
    abi::{Handle, Out},
    api::{capture, stream},
    gpu::{CURRENT_DEVICE, driver},
    status::Status,
};

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreate(result: Out<Handle>, flags: u32) -> Status {
    driver(|gpu| stream::create(gpu, &result, flags, 0))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreateWithPriority(result: Out<Handle>, flags: u32, priority: i32) -> Status {
    driver(|gpu| stream::create(gpu, &result, flags, priority))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamDestroy_v2(handle: Handle) -> Status {
    driver(|gpu| stream::destroy(gpu, handle))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamSynchronize(stream: Handle) -> Status {
    driver(|gpu| gpu.wait_for_stream(stream, "cuStreamSynchronize"))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamQuery(stream: Handle) -> Status {
    driver(|gpu| gpu.wait_for_stream(stream, "cuStreamQuery"))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamWaitEvent(handle: Handle, event: Handle, flags: u32) -> Status {
    driver(|gpu| gpu.follow(handle, event, flags == stream::EXTERNAL))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamGetCtx(stream: Handle, context: Out<Handle>) -> Status {
    driver(|gpu| {
        gpu.stream(stream)?;
        context.set(context_of(gpu, CURRENT_DEVICE.get())?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamIsCapturing(stream: Handle, status: Out<i32>) -> Status {
    driver(|gpu| capture::inquire(gpu, stream, &status).map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventCreate(event: Out<Handle>, flags: u32) -> Status {
    driver(|gpu| stream::create_event(gpu, &event, flags))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventDestroy_v2(event: Handle) -> Status {
    driver(|gpu| stream::destroy_event(gpu, event))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventRecord(event: Handle, stream: Handle) -> Status {
    driver(|gpu| gpu.record(event, stream))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventSynchronize(event: Handle) -> Status {
    driver(|gpu| gpu.wait_for_event(event, "cuEventSynchronize"))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventQuery(event: Handle) -> Status {
    driver(|gpu| gpu.wait_for_event(event, "cuEventQuery"))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventElapsedTime_v2(milliseconds: Out<f32>, start: Handle, end: Handle) -> Status {
    driver(|gpu| stream::elapsed(gpu, &milliseconds, [start, end]))
}
