//! The driver's functions. Each card has one context, which the runtime shares.

use std::{cell::RefCell, ffi::c_char};

use kernel_matrix_ptx::fat_binary;

use super::{
    capture,
    copy::{BY_ADDRESS, TO_DEVICE, TO_HOST, WITHIN_DEVICE, copy, fill},
    device, hints,
    launch::{self, Arguments, Shape},
    memory, stream,
};
use crate::{
    abi::{Address, Dim3, Handle, In, Out},
    card::MEMORY_BYTES,
    code::{Name, Symbol},
    gpu::{CURRENT_DEVICE, Gpu, call, driver},
    memory::Kind,
    status::{Outcome, Status},
    work::{Extent, Rows},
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

fn context_of(gpu: &mut Gpu, device: i32) -> Outcome<Handle> {
    gpu.card(device)?;
    gpu.is_active = true;
    Ok(FIRST_CONTEXT + 16 * device as Handle)
}

fn current_context(gpu: &mut Gpu) -> Outcome<Handle> {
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

/// A handle for whatever a module has of this name.
fn symbol(gpu: &mut Gpu, unit: Handle, name: &In<c_char>) -> Outcome<Handle> {
    let handle = gpu.new_handle();
    gpu.code.symbols.insert(handle, Symbol::new(unit, Name::Owned(name.text()?)));
    Ok(handle)
}

fn fill_with(to: Address, pattern: &[u8], count: usize, stream: Handle) -> Status {
    let extent = Extent::flat(count.saturating_mul(pattern.len()), 1);
    driver(|gpu| fill(gpu, Rows::flat(to, 0), pattern, extent, stream))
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

#[unsafe(no_mangle)]
extern "C" fn cuMemAlloc_v2(result: Out<Address>, size: usize) -> Status {
    driver(|gpu| match size {
        0 => Err(Status::INVALID_VALUE),
        _ => memory::allocate(gpu, &result, size),
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFree_v2(address: Address) -> Status {
    driver(|gpu| memory::free(gpu, address))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocManaged(result: Out<Address>, size: usize, flags: u32) -> Status {
    driver(|gpu| memory::allocate_shared(gpu, &result, Kind::Managed, size, flags))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemHostAlloc(result: Out<Address>, size: usize, flags: u32) -> Status {
    driver(|gpu| memory::allocate_shared(gpu, &result, Kind::Pinned, size, flags))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocHost_v2(result: Out<Address>, size: usize) -> Status {
    cuMemHostAlloc(result, size, 0)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeHost(address: Address) -> Status {
    driver(|gpu| memory::free_pinned(gpu, address))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemHostGetDevicePointer_v2(result: Out<Address>, address: Address) -> Status {
    driver(|gpu| memory::mapped_address(gpu, &result, address))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocAsync(result: Out<Address>, size: usize, stream: Handle) -> Status {
    driver(|gpu| memory::allocate_in_order(gpu, &result, size, stream))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeAsync(address: Address, stream: Handle) -> Status {
    driver(|gpu| memory::free_in_order(gpu, address, stream))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemGetInfo_v2(free: Out<usize>, total: Out<usize>) -> Status {
    driver(|gpu| memory::room(gpu, &free, &total))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemGetAddressRange_v2(
    start: Out<Address>,
    size: Out<usize>,
    address: Address,
) -> Status {
    driver(|gpu| {
        let found = gpu.memory.device.extent(address).ok_or(Status::NOT_FOUND)?;
        start.offer(found.0);
        size.offer(found.1);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuPointerGetAttribute(result: Out<u8>, which: i32, address: Address) -> Status {
    driver(|gpu| {
        let kind = gpu.memory.kind_of(address).ok_or(Status::INVALID_VALUE)?;
        let is_pinned = matches!(kind, Kind::Pinned | Kind::Registered);
        // By `CUpointer_attribute`: the context, the type, both addresses, whether managed, the device.
        match which {
            1 => result.set_all(&current_context(gpu)?.to_le_bytes()),
            2 => result.set_all(&(if is_pinned { 1_u32 } else { 2 }).to_le_bytes()),
            4 if kind == Kind::Device => Err(Status::INVALID_VALUE),
            3 | 4 => result.set_all(&address.to_le_bytes()),
            8 => result.set_all(&u32::from(kind == Kind::Managed).to_le_bytes()),
            9 => result.set_all(&CURRENT_DEVICE.get().to_le_bytes()),
            _ => Err(gpu.log.lack(&format!("the pointer attribute {which}"))),
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyAsync(to: Address, from: Address, count: usize, stream: Handle) -> Status {
    driver(|gpu| copy(gpu, to, from, count, BY_ADDRESS, stream))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyHtoDAsync_v2(
    to: Address,
    from: Address,
    count: usize,
    stream: Handle,
) -> Status {
    driver(|gpu| copy(gpu, to, from, count, TO_DEVICE, stream))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoHAsync_v2(
    to: Address,
    from: Address,
    count: usize,
    stream: Handle,
) -> Status {
    driver(|gpu| copy(gpu, to, from, count, TO_HOST, stream))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoDAsync_v2(
    to: Address,
    from: Address,
    count: usize,
    stream: Handle,
) -> Status {
    driver(|gpu| copy(gpu, to, from, count, WITHIN_DEVICE, stream))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpy(to: Address, from: Address, count: usize) -> Status {
    cuMemcpyAsync(to, from, count, 0)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyHtoD_v2(to: Address, from: Address, count: usize) -> Status {
    cuMemcpyHtoDAsync_v2(to, from, count, 0)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoH_v2(to: Address, from: Address, count: usize) -> Status {
    cuMemcpyDtoHAsync_v2(to, from, count, 0)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoD_v2(to: Address, from: Address, count: usize) -> Status {
    cuMemcpyDtoDAsync_v2(to, from, count, 0)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemsetD8Async(to: Address, value: u8, count: usize, stream: Handle) -> Status {
    fill_with(to, &[value], count, stream)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemsetD32Async(to: Address, value: u32, count: usize, stream: Handle) -> Status {
    fill_with(to, &value.to_le_bytes(), count, stream)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemsetD8_v2(to: Address, value: u8, count: usize) -> Status {
    fill_with(to, &[value], count, 0)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemsetD16_v2(to: Address, value: u16, count: usize) -> Status {
    fill_with(to, &value.to_le_bytes(), count, 0)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemsetD32_v2(to: Address, value: u32, count: usize) -> Status {
    fill_with(to, &value.to_le_bytes(), count, 0)
}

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

#[unsafe(no_mangle)]
extern "C" fn cuModuleLoadData(module: Out<Handle>, image: In<u8>) -> Status {
    driver(|gpu| {
        gpu.ready()?;
        // SAFETY: the caller vouches for a whole image.
        module.set(unsafe { gpu.load_unit(image.address()) }?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleLoadDataEx(module: Out<Handle>, image: In<u8>) -> Status {
    cuModuleLoadData(module, image)
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleLoadFatBinary(module: Out<Handle>, image: In<u8>) -> Status {
    cuModuleLoadData(module, image)
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleLoad(module: Out<Handle>, file: In<c_char>) -> Status {
    driver(|gpu| {
        const PADDING: usize = 64;
        gpu.ready()?;
        let mut image = std::fs::read(file.text()?).map_err(|_| Status::FILE_NOT_FOUND)?;
        if fat_binary::length(&image).is_some_and(|length| length > image.len()) {
            return Err(Status::INVALID_VALUE);
        }
        image.extend([0; PADDING]);
        // SAFETY: it is as long as its header says, or else a C string.
        module.set(unsafe { gpu.load_unit(image.as_ptr().expose_provenance()) }?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleUnload(module: Handle) -> Status {
    driver(|gpu| gpu.code.units.remove(&module).map(drop).ok_or(Status::INVALID_HANDLE))
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleGetFunction(
    function: Out<Handle>,
    module: Handle,
    name: In<c_char>,
) -> Status {
    driver(|gpu| {
        let handle = symbol(gpu, module, &name)?;
        gpu.kernel(handle).map_err(|_| Status::NOT_FOUND)?;
        function.set(handle)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleGetGlobal_v2(
    address: Out<Address>,
    size: Out<usize>,
    module: Handle,
    name: In<c_char>,
) -> Status {
    driver(|gpu| {
        let handle = symbol(gpu, module, &name)?;
        let found = gpu.variable(handle).map_err(|_| Status::NOT_FOUND)?;
        address.offer(found.0);
        size.offer(found.1);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuFuncGetAttribute(value: Out<i32>, which: i32, function: Handle) -> Status {
    driver(|gpu| {
        let all = launch::attributes(gpu, function)?;
        // In the order of `CUfunction_attribute`.
        let known = [
            all.max_threads,
            all.shared as i32,
            0,
            0,
            all.registers,
            all.ptx_version,
            all.binary_version,
            0,
            all.max_dynamic_shared,
            -1,
        ];
        value.set(known.get(which as usize).copied().unwrap_or(0))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuFuncSetAttribute(function: Handle, which: i32, value: i32) -> Status {
    driver(|gpu| launch::set_attribute(gpu, function, which, value))
}

#[unsafe(no_mangle)]
extern "C" fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
    blocks: Out<u32>,
    function: Handle,
    threads: i32,
    dynamic: usize,
) -> Status {
    driver(|gpu| blocks.set(launch::occupancy(gpu, function, threads, dynamic)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuLaunchKernel(
    function: Handle,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    shared: u32,
    stream: Handle,
    arguments: Arguments,
    extra: usize,
) -> Status {
    driver(|gpu| {
        if extra != 0 && arguments.address() == 0 {
            return Err(gpu.log.lack("a kernel's arguments in one buffer"));
        }
        let (grid, block) = (Dim3([grid_x, grid_y, grid_z]), Dim3([block_x, block_y, block_z]));
        launch::launch(
            gpu,
            function,
            Shape { grid, block, shared: shared as usize },
            &arguments,
            stream,
        )
    })
}
