//! The tensor maps of Hopper's bulk copies.

use kernel_matrix_ptx::TensorMap;

use crate::{
    abi::{Address, In, Out},
    gpu::driver,
    status::Status,
};

#[unsafe(no_mangle)]
extern "C" fn cuTensorMapEncodeTiled(
    result: Out<[u8; 128]>,
    data_type: u32,
    rank: u32,
    address: Address,
    sizes: In<u64>,
    strides: In<u64>,
    tile: In<u32>,
    steps: In<u32>,
    interleave: u32,
    swizzle: u32,
    _promotion: u32,
    fills_with_nan: u32,
) -> Status {
    driver(|gpu| {
        let rank = rank as usize;
        if gpu.current_card()?.number() < 90 {
            return Err(Status::NOT_SUPPORTED);
        } else if !(1..=5).contains(&rank) {
            return Err(Status::INVALID_VALUE);
        }
        let mut map = TensorMap { address, data_type, rank, swizzle, ..TensorMap::default() };
        map.sizes[..rank].copy_from_slice(sizes.all(rank)?);
        map.strides[..rank - 1].copy_from_slice(strides.all(rank - 1)?);
        map.tile[..rank].copy_from_slice(tile.all(rank)?);
        let lacks = [
            (map.element().is_none(), "this type of element"),
            (steps.all(rank)?.iter().any(|step| *step != 1), "strides between its elements"),
            (interleave != 0, "an interleaved layout"),
            (swizzle > 3, "this swizzle"),
            (fills_with_nan != 0, "NaN beyond its edges"),
        ];
        if let Some((_, what)) = lacks.into_iter().find(|(is_asked_for, _)| *is_asked_for) {
            return Err(gpu.log.lack(&format!("a tensor map with {what}")));
        }
        result.set(map.encode().map_err(|_| Status::INVALID_VALUE)?)
    })
}
