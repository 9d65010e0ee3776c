//! `CUtensorMap`, whose 128 bytes are opaque. Here they hold the fields as they were given.

use crate::syntax::types::Type;

const MAGIC: u32 = u32::from_le_bytes(*b"tmap");

/// A tensor in global memory, and the size of the tiles in which it is copied. The first axis is
/// the contiguous one.
#[derive(Clone, Copy, Debug, Default)]
pub struct TensorMap {
    pub address: u64,
    /// A `CUtensorMapDataType`.
    pub data_type: u32,
    pub rank: usize,
    pub sizes: [u64; 5],
    /// In bytes, from the second axis on.
    pub strides: [u64; 4],
    pub tile: [u32; 5],
    /// A `CUtensorMapSwizzle`: none, or within 32, 64 or 128 bytes.
    pub swizzle: u32,
}

impl TensorMap {
    /// The type of its elements, unless the executor lacks it.
    pub fn element(&self) -> Option<Type> {
        use Type::{Bf16, F16, F32, F64, S32, S64, Tf32, U8, U16, U32, U64};
        match self.data_type {
            11 => Some(Tf32),
            other => {
                [U8, U16, U32, S32, U64, S64, F16, F32, F64, Bf16].get(other as usize).copied()
            }
        }
    }

    /// Its bytes, or why the driver refuses it.
    pub fn encode(&self) -> Result<[u8; 128], &'static str> {
        self.check()?;
        let small =
            [MAGIC, self.data_type, self.rank as u32, self.swizzle].into_iter().chain(self.tile);
        let large = [self.address].into_iter().chain(self.sizes).chain(self.strides);
        let fields = large.flat_map(u64::to_le_bytes).chain(small.flat_map(u32::to_le_bytes));
        let mut bytes = [0; 128];
        bytes.iter_mut().zip(fields).for_each(|(byte, field)| *byte = field);
        Ok(bytes)
    }

    /// The reverse, from the number at each offset and size.
    pub(crate) fn decode(number: impl Fn(usize, usize) -> u64) -> Option<Self> {
        let large = |index: usize| number(8 * index, 8);
        let small = |index: usize| number(80 + 4 * index, 4) as u32;
        let map = Self {
            address: large(0),
            sizes: std::array::from_fn(|axis| large(1 + axis)),
            strides: std::array::from_fn(|axis| large(6 + axis)),
            data_type: small(1),
            rank: small(2) as usize,
            swizzle: small(3),
            tile: std::array::from_fn(|axis| small(4 + axis)),
        };
        (small(0) == MAGIC && map.check().is_ok()).then_some(map)
    }

    fn check(&self) -> Result<(), &'static str> {
        let element = self.element().ok_or("its type of element is unknown")?;
        let rank = self.rank;
        if !(1..=5).contains(&rank) {
            return Err("its rank must be from 1 to 5");
        }
        let width = self.tile[0].saturating_mul(element.bytes());
        let rules = [
            (self.address.is_multiple_of(16), "its address must be a multiple of 16"),
            (
                self.sizes[..rank].iter().all(|size| (1..=1 << 32).contains(size)),
                "each size must be from 1 to 2^32",
            ),
            (
                self.strides[..rank - 1].iter().all(|&stride| stride % 16 == 0 && stride < 1 << 40),
                "each stride must be a multiple of 16 bytes below 2^40",
            ),
            (
                self.tile[..rank].iter().all(|size| (1..=256).contains(size)),
                "each size of its box must be from 1 to 256",
            ),
            (width % 16 == 0, "a row of its box must be a multiple of 16 bytes"),
            (
                self.swizzle == 0 || self.swizzle <= 3 && width <= 16 << self.swizzle,
                "a row of its box must be no wider than its swizzle",
            ),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, why)| Err(why))
    }
}

/// Permutes the pieces of 16 bytes in each run of `width` bytes, by the number of its line of 128
/// bytes, which starts from `phase`.
#[inline(always)]
pub(crate) fn swizzle(address: u32, width: u32, phase: u32) -> u32 {
    address ^ ((address >> 7).wrapping_sub(phase) << 4) & (width - 1)
}
