//! Bytes that know whether they were written, and the map of addresses.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::syntax::types::Space;

/// Four bytes in the low half, and in the high half a mask of the bits that were written.
///
/// It is atomic because blocks on several threads may write to the same word.
#[derive(Default)]
#[repr(transparent)]
pub(crate) struct Cell(AtomicU64);

/// The content of a [`Cell`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Word(u64);

impl Word {
    #[inline(always)]
    pub(crate) fn new(value: u32, unknown: u32) -> Self {
        Self(u64::from(value & !unknown) | u64::from(!unknown) << 32)
    }

    /// With every unwritten bit set.
    #[inline(always)]
    pub(crate) fn value(self) -> u32 {
        self.0 as u32 | self.unknown()
    }

    #[inline(always)]
    pub(crate) fn unknown(self) -> u32 {
        !(self.0 >> 32) as u32
    }
}

impl Cell {
    pub(crate) fn unwritten(count: usize) -> Box<[Cell]> {
        // SAFETY: zero is a valid atomic integer. This way, pages that nothing uses cost nothing.
        unsafe { Box::new_zeroed_slice(count).assume_init() }
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> Word {
        Word(self.0.load(Relaxed))
    }

    #[inline(always)]
    pub(crate) fn set(&self, word: Word) {
        self.0.store(word.0, Relaxed);
    }

    /// Sets the bits of `mask`, and tells whether that changed any. Unless `alone`, other threads
    /// may be setting the other bits.
    #[inline(always)]
    pub(crate) fn merge(&self, word: Word, mask: u32, alone: bool) -> bool {
        let old = self.get().0;
        let change = (old ^ word.0) & (u64::from(mask) | u64::from(mask) << 32);
        if alone || mask == u32::MAX {
            self.set(Word(old ^ change));
        } else {
            let mask = u64::from(mask) | u64::from(mask) << 32;
            _ = self.0.try_update(Relaxed, Relaxed, |old| Some(old & !mask | word.0 & mask));
        }
        change != 0
    }
}

/// The low bits of a word that `bytes` bytes take.
#[inline(always)]
pub(crate) fn low_bits(bytes: u32) -> u32 {
    !u32::MAX.unbounded_shl(8 * bytes)
}

/// The high half of the generic addresses of a space that has a window. Within that space, an
/// address is the low half.
pub(crate) const fn window(space: Space) -> Option<u32> {
    match space {
        Space::Shared => Some(0x3100_0000),
        Space::Local => Some(0x3200_0000),
        Space::Param => Some(0x3300_0000),
        _ => None,
    }
}

/// The address of the first function of a module. Others follow at steps of 16.
pub(crate) const FUNCTIONS: u64 = 0x3400_0000 << 32;

/// Each allocation lies in the middle of its own 128 GiB, above any address of the host.
const GLOBAL: u64 = 1 << 62;
const SLOT_BITS: u32 = 37;

pub(crate) struct Allocation {
    pub(crate) name: String,
    /// The address of the first cell, whose low half is zero.
    pub(crate) base: u64,
    pub(crate) skew: usize,
    pub(crate) size: usize,
    pub(crate) constant: bool,
    /// Gone once it is freed.
    pub(crate) cells: Option<Box<[Cell]>>,
}

impl Allocation {
    pub(crate) fn address(&self) -> u64 {
        self.base + self.skew as u64
    }
}

#[derive(Default)]
pub(crate) struct Global(Vec<Allocation>);

impl Global {
    pub(crate) fn allocate(&mut self, name: &str, size: usize, skew: usize) -> &mut Allocation {
        let (slot, skew) = (self.0.len(), skew % 256);
        self.0.push(Allocation {
            name: name.to_owned(),
            base: GLOBAL + ((2 * slot as u64 + 1) << (SLOT_BITS - 1)),
            skew,
            size,
            constant: false,
            cells: Some(Cell::unwritten(size.saturating_add(skew).div_ceil(4))),
        });
        &mut self.0[slot]
    }

    fn slot(address: u64) -> usize {
        (address.wrapping_sub(GLOBAL) >> SLOT_BITS) as usize
    }

    /// The allocation that an address is in, or near.
    #[inline]
    pub(crate) fn near(&self, address: u64) -> Option<&Allocation> {
        self.0.get(Self::slot(address))
    }

    pub(crate) fn near_mut(&mut self, address: u64) -> Option<&mut Allocation> {
        self.0.get_mut(Self::slot(address))
    }

    /// Where an address is, in words.
    pub(crate) fn describe(&self, address: u64) -> String {
        match self.near(address) {
            Some(near) => {
                let freed = if near.cells.is_none() { ", which was freed" } else { "" };
                let offset = address.wrapping_sub(near.address()) as i64;
                format!("offset {offset} of `{}` ({} bytes{freed})", near.name, near.size)
            }
            None => format!("address {address:#x}, which is not in the device's global memory"),
        }
    }
}
