//! CUDA arrays. Here their texels lie row by row in device memory.

use kernel_matrix_ptx::Type;

use crate::{
    abi::{Address, Handle},
    gpu::Gpu,
    status::{Outcome, Status},
    work::{Extent, Rows},
};

/// `cudaArrayLayered`
pub(crate) const LAYERED: u32 = 1;

/// `cudaChannelFormatDesc`
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Channels {
    pub(crate) bits: [i32; 4],
    pub(crate) kind: i32,
}

#[derive(Clone, Copy)]
pub(crate) struct Array {
    pub(crate) start: Address,
    pub(crate) channels: Channels,
    pub(crate) texel_bytes: usize,
    /// In texels, and zero along an axis that it lacks.
    pub(crate) size: Extent,
    pub(crate) flags: u32,
}

impl Channels {
    /// The type of each channel, and their number.
    pub(crate) fn texel(self, gpu: &mut Gpu) -> Outcome<(Type, u32)> {
        let count = self.bits.iter().take_while(|bits| **bits == self.bits[0]).count();
        let element = match (self.kind, self.bits[0]) {
            (0, 8) => Type::S8,
            (0, 16) => Type::S16,
            (0, 32) => Type::S32,
            (1, 8) => Type::U8,
            (1, 16) => Type::U16,
            (1, 32) => Type::U32,
            (2, 16) => Type::F16,
            (2, 32) => Type::F32,
            (kind @ 4.., _) => return Err(gpu.log.lack(&format!("the kind of channel {kind}"))),
            _ => return Err(Status::INVALID_CHANNELS),
        };
        if count == 3 || self.bits[count..].iter().any(|bits| *bits != 0) {
            return Err(Status::INVALID_CHANNELS);
        }
        Ok((element, count as u32))
    }
}

impl Array {
    pub(crate) fn pitch(&self) -> usize {
        self.size.width * self.texel_bytes
    }

    /// The rows from a byte, a row and a slice on, if `extent` fits there.
    pub(crate) fn part(&self, [x, y, z]: [usize; 3], extent: Extent) -> Outcome<Rows> {
        let (pitch, height) = (self.pitch(), self.size.height.max(1));
        let axes = [
            (x, extent.width, pitch),
            (y, extent.height, height),
            (z, extent.depth, self.size.depth.max(1)),
        ];
        if axes.into_iter().any(|(start, count, size)| start.saturating_add(count) > size) {
            return Err(Status::INVALID_VALUE);
        }
        let whole = Rows { start: self.start, pitch, slice_pitch: pitch * height };
        Ok(Rows { start: whole.at((y, z)) + x as u64, ..whole })
    }
}

impl Gpu {
    pub(crate) fn array(&self, handle: Handle) -> Outcome<Array> {
        self.arrays.get(&handle).copied().ok_or(Status::INVALID_HANDLE)
    }
}
