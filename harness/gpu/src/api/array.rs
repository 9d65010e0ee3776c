//! CUDA arrays, and copies to and from them.

use super::copy::copy_rows;
use crate::{
    abi::{Address, Handle, In, Out},
    array::{Array, Channels, LAYERED},
    gpu::{Gpu, runtime},
    memory::Kind,
    status::{Outcome, Status},
    work::{Extent, Rows},
};

/// `cudaArraySurfaceLoadStore` and `cudaArrayTextureGather`, which only allow something.
const ALLOWANCES: u32 = 2 | 8;

/// Copies between an array, from a byte and a row on, and other memory.
fn copy(
    gpu: &mut Gpu,
    (array, x, y): (Handle, usize, usize),
    other: Rows,
    extent: Extent,
    is_into: bool,
    kind: i32,
    stream: Handle,
) -> Outcome {
    gpu.ready()?;
    let part = gpu.array(array)?.part([x, y, 0], extent)?;
    let (to, from) = if is_into { (part, other) } else { (other, part) };
    let work = copy_rows(gpu, to, from, extent, kind)?;
    gpu.submit(stream, work, "a copy")
}

/// The address of a run of bytes that may go on over the ends of rows.
fn run_of(gpu: &Gpu, array: Handle, x: usize, y: usize, count: usize) -> Outcome<Address> {
    let array = gpu.array(array)?;
    let start = array.part([x, y, 0], Extent::flat(1, 1))?.start;
    let room = array.pitch() * array.size.height.max(1) - (start - array.start) as usize;
    if count > room { Err(Status::INVALID_VALUE) } else { Ok(start) }
}

#[unsafe(no_mangle)]
extern "C" fn cudaCreateChannelDesc(x: i32, y: i32, z: i32, w: i32, kind: i32) -> Channels {
    Channels { bits: [x, y, z, w], kind }
}

#[unsafe(no_mangle)]
extern "C" fn cudaMalloc3DArray(
    result: Out<Handle>,
    channels: In<Channels>,
    size: Extent,
    flags: u32,
) -> Status {
    runtime(|gpu| {
        gpu.ready()?;
        gpu.forbid_during_capture("cudaMalloc3DArray")?;
        let channels = *channels.get()?;
        let (element, count) = channels.texel(gpu)?;
        if flags & !(LAYERED | ALLOWANCES) != 0 {
            return Err(gpu.log.lack("cube maps and sparse arrays"));
        }
        let is_whole = if flags & LAYERED == 0 {
            size.height != 0 || size.depth == 0
        } else {
            size.depth != 0
        };
        if size.width == 0 || !is_whole || size.width.max(size.height).max(size.depth) > 1 << 17 {
            return Err(Status::INVALID_VALUE);
        }
        let texel_bytes = (count * element.bytes()) as usize;
        let bytes = texel_bytes * size.width * size.height.max(1) * size.depth.max(1);
        let (start, handle) = (gpu.allocate("a CUDA array", bytes, 0)?, gpu.new_handle());
        gpu.arrays.insert(handle, Array { start, channels, texel_bytes, size, flags });
        result.set(handle)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaMallocArray(
    result: Out<Handle>,
    channels: In<Channels>,
    width: usize,
    height: usize,
    flags: u32,
) -> Status {
    cudaMalloc3DArray(result, channels, Extent { width, height, depth: 0 }, flags)
}

#[unsafe(no_mangle)]
extern "C" fn cudaFreeArray(array: Handle) -> Status {
    runtime(|gpu| {
        if array == 0 {
            return Ok(());
        }
        let array = gpu.arrays.remove(&array).ok_or(Status::INVALID_HANDLE)?;
        gpu.memory.free(array.start, &[Kind::Device])
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaArrayGetInfo(
    channels: Out<Channels>,
    size: Out<Extent>,
    flags: Out<u32>,
    array: Handle,
) -> Status {
    runtime(|gpu| {
        let array = gpu.array(array)?;
        channels.offer(array.channels);
        size.offer(array.size);
        flags.offer(array.flags);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetChannelDesc(channels: Out<Channels>, array: Handle) -> Status {
    runtime(|gpu| channels.set(gpu.array(array)?.channels))
}

#[unsafe(no_mangle)]
extern "C" fn cudaMemcpy2DToArrayAsync(
    array: Handle,
    x: usize,
    y: usize,
    from: Address,
    pitch: usize,
    width: usize,
    height: usize,
    kind: i32,
    stream: Handle,
) -> Status {
    let (from, extent) = (Rows::flat(from, pitch), Extent::flat(width, height));
    runtime(|gpu| copy(gpu, (array, x, y), from, extent, true, kind, stream))
}

#[unsafe(no_mangle)]
extern "C" fn cudaMemcpy2DToArray(
    array: Handle,
    x: usize,
    y: usize,
    from: Address,
    pitch: usize,
    width: usize,
    height: usize,
    kind: i32,
) -> Status {
    cudaMemcpy2DToArrayAsync(array, x, y, from, pitch, width, height, kind, 0)
}

#[unsafe(no_mangle)]
extern "C" fn cudaMemcpy2DFromArrayAsync(
    to: Address,
    pitch: usize,
    array: Handle,
    x: usize,
    y: usize,
    width: usize,
    height: usize,
    kind: i32,
    stream: Handle,
) -> Status {
    let (to, extent) = (Rows::flat(to, pitch), Extent::flat(width, height));
    runtime(|gpu| copy(gpu, (array, x, y), to, extent, false, kind, stream))
}

#[unsafe(no_mangle)]
extern "C" fn cudaMemcpy2DFromArray(
    to: Address,
    pitch: usize,
    array: Handle,
    x: usize,
    y: usize,
    width: usize,
    height: usize,
    kind: i32,
) -> Status {
    cudaMemcpy2DFromArrayAsync(to, pitch, array, x, y, width, height, kind, 0)
}

#[unsafe(no_mangle)]
extern "C" fn cudaMemcpyToArray(
    array: Handle,
    x: usize,
    y: usize,
    from: Address,
    count: usize,
    kind: i32,
) -> Status {
    runtime(|gpu| super::copy::copy(gpu, run_of(gpu, array, x, y, count)?, from, count, kind, 0))
}

#[unsafe(no_mangle)]
extern "C" fn cudaMemcpyFromArray(
    to: Address,
    array: Handle,
    x: usize,
    y: usize,
    count: usize,
    kind: i32,
) -> Status {
    runtime(|gpu| super::copy::copy(gpu, to, run_of(gpu, array, x, y, count)?, count, kind, 0))
}
