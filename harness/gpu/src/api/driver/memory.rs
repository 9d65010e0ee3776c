//! Allocations, copies and fills.

use super::context::current_context;
use crate::{
    abi::{Address, Handle, Out},
    api::{
        copy::{BY_ADDRESS, TO_DEVICE, TO_HOST, WITHIN_DEVICE, copy, fill},
        memory,
    },
    gpu::{CURRENT_DEVICE, driver},
    memory::Kind,
    status::Status,
    work::{Extent, Rows},
};

fn fill_with(to: Address, pattern: &[u8], count: usize, stream: Handle) -> Status {
    let extent = Extent::flat(count.saturating_mul(pattern.len()), 1);
    driver(|gpu| fill(gpu, Rows::flat(to, 0), pattern, extent, stream))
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
