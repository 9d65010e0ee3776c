//! Errors, devices and contexts. Each card has one context, which the runtime shares.

use std::{cell::RefCell, ffi::c_char};

use crate::{
    abi::{Handle, Out},
    api::{device, hints},
    card::MEMORY_BYTES,
    gpu::{CURRENT_DEVICE, Gpu, call, driver},
    status::{Outcome, Status},
};

const FIRST_CONTEXT: Handle = 0xc000;

thread_local! {
    /// The contexts that a push has covered.
    static COVERED: RefCell<Vec<Handle>> = const { RefCell::new(Vec::new()) };
}

hints! {
    cuInit cuCtxDestroy_v2 cuDevicePrimaryCtxRelease_v2 cuDevicePrimaryCtxSetFlags_v2
    cuFuncSetCacheConfig cuProfilerStart cuProfilerStop
    cuLogsRegisterCallback cuLogsUnregisterCallback
}

pub(super) fn context_of(gpu: &mut Gpu, device: i32) -> Outcome<Handle> {
    gpu.card(device)?;
    gpu.is_active = true;
    Ok(FIRST_CONTEXT + 16 * device as Handle)
}

pub(super) fn current_context(gpu: &mut Gpu) -> Outcome<Handle> {
    if gpu.is_active { context_of(gpu, CURRENT_DEVICE.get()) } else { Ok(0) }
}

fn make_current(gpu: &Gpu, context: Handle) -> Outcome {
    if context != 0 {
        let device = (context.wrapping_sub(FIRST_CONTEXT) / 16) as i32;
        gpu.card(device)?;
        CURRENT_DEVICE.set(device);
    }
    Ok(())
}

fn create_context(gpu: &mut Gpu, context: &Out<Handle>, device: i32) -> Outcome {
    context.set(context_of(gpu, device)?)?;
    CURRENT_DEVICE.set(device);
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(status: Status, name: Out<*const c_char>) -> Status {
    driver(|_| name.set(status.driver_name().as_ptr()))
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(status: Status, text: Out<*const c_char>) -> Status {
    driver(|_| text.set(status.words().1.as_ptr()))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetCount(count: Out<i32>) -> Status {
    driver(|gpu| device::count(gpu, &count))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGet(device: Out<i32>, ordinal: i32) -> Status {
    driver(|gpu| gpu.card(ordinal).and_then(|_| device.set(ordinal)))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetName(name: Out<u8>, room: i32, device: i32) -> Status {
    driver(|gpu| name.set_all(&gpu.card(device)?.name(room.max(0) as usize)))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetUuid_v2(uuid: Out<[u8; 16]>, device: i32) -> Status {
    driver(|gpu| uuid.set(gpu.card(device)?.uuid()))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceTotalMem_v2(bytes: Out<usize>, device: i32) -> Status {
    driver(|gpu| gpu.card(device).and_then(|_| bytes.set(MEMORY_BYTES)))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(value: Out<i32>, which: i32, device: i32) -> Status {
    driver(|gpu| device::attribute(gpu, &value, which, device))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceComputeCapability(major: Out<u32>, minor: Out<u32>, device: i32) -> Status {
    driver(|gpu| {
        let capability = gpu.card(device)?.limits.compute_capability;
        major.set(capability.0).and(minor.set(capability.1))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxGetState(
    device: i32,
    flags: Out<u32>,
    is_active: Out<i32>,
) -> Status {
    call(|gpu| {
        gpu.card(device)?;
        flags.set(gpu.flags).and(is_active.set(gpu.is_active.into()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRetain(context: Out<Handle>, device: i32) -> Status {
    driver(|gpu| context.set(context_of(gpu, device)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxCreate_v2(context: Out<Handle>, _flags: u32, device: i32) -> Status {
    driver(|gpu| create_context(gpu, &context, device))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxCreate_v4(
    context: Out<Handle>,
    _parameters: usize,
    _flags: u32,
    device: i32,
) -> Status {
    driver(|gpu| create_context(gpu, &context, device))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetCurrent(context: Out<Handle>) -> Status {
    call(|gpu| context.set(current_context(gpu)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetCurrent(context: Handle) -> Status {
    driver(|gpu| make_current(gpu, context))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPushCurrent_v2(context: Handle) -> Status {
    driver(|gpu| {
        let covered = current_context(gpu)?;
        COVERED.with_borrow_mut(|stack| stack.push(covered));
        make_current(gpu, context)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPopCurrent_v2(context: Out<Handle>) -> Status {
    driver(|gpu| {
        context.offer(current_context(gpu)?);
        make_current(gpu, COVERED.with_borrow_mut(Vec::pop).unwrap_or(0))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetDevice(device: Out<i32>) -> Status {
    driver(|_| device.set(CURRENT_DEVICE.get()))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSynchronize() -> Status {
    driver(device::synchronize)
}
