//! Words that know which of their bits were written, and the windows of the address spaces.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use crate::syntax::types::Space;

/// Four bytes in the low half, and in the high half a mask of the bits that were written.
///
/// It is atomic because blocks on several threads read the same parameters.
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
    #[inline(always)]
    pub(crate) fn get(&self) -> Word {
        Word(self.0.load(Relaxed))
    }

    #[inline(always)]
    pub(crate) fn set(&self, word: Word) {
        self.0.store(word.0, Relaxed);
    }

    #[inline(always)]
    fn merge(&self, word: Word, mask: u32) -> bool {
        let old = self.get().0;
        let change = (old ^ word.0) & (u64::from(mask) | u64::from(mask) << 32);
        self.set(Word(old ^ change));
        change != 0
    }
}

/// The words of an allocation or a variable.
#[derive(Clone, Copy)]
pub(crate) enum Words<'m> {
    Cells(&'m [Cell]),
    /// Global memory, whose values lie as the host expects them.
    Written(&'m [AtomicU32]),
    /// The same, with a mask of the written bits of each word.
    Tracked(&'m [AtomicU32], &'m [AtomicU32]),
}

impl Words<'_> {
    #[inline(always)]
    pub(crate) fn get(self, index: usize) -> Word {
        match self {
            Self::Cells(cells) => cells[index].get(),
            Self::Written(values) => Word::new(values[index].load(Relaxed), 0),
            Self::Tracked(values, written) => {
                Word::new(values[index].load(Relaxed), !written[index].load(Relaxed))
            }
        }
    }

    /// Sets the bits of `mask`, and tells whether that changed any. Unless `alone`, other threads
    /// may be setting the other bits.
    #[inline(always)]
    pub(crate) fn merge(self, index: usize, word: Word, mask: u32, alone: bool) -> bool {
        let merge = |words: &[AtomicU32], new: u32| {
            let change = (words[index].load(Relaxed) ^ new) & mask;
            if alone || mask == u32::MAX {
                words[index].store(words[index].load(Relaxed) & !mask | new & mask, Relaxed);
            } else {
                words[index].update(Relaxed, Relaxed, |old| old & !mask | new & mask);
            }
            change != 0
        };
        match self {
            Self::Cells(cells) => cells[index].merge(word, mask),
            Self::Written(values) => merge(values, word.value()),
            Self::Tracked(values, written) => {
                merge(values, word.value()) | merge(written, !word.unknown())
            }
        }
    }

    /// Tells these words from any others that exist meanwhile.
    pub(crate) fn identity(self) -> usize {
        match self {
            Self::Cells(cells) => cells.as_ptr().addr(),
            Self::Written(values) | Self::Tracked(values, _) => values.as_ptr().addr(),
        }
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

/// Each shared variable lies in the middle of its own MiB, so that an overrun hits nothing. Those
/// of the next block of a cluster follow.
pub(crate) const REGION_BITS: u32 = 20;

/// The low bits of a shared address, which are all that a descriptor of `wgmma` has.
pub(crate) const DESCRIPTOR_BITS: u32 = 18;

/// The block of the cluster that a shared address is in.
pub(crate) fn rank_of(address: u32, stride: u32) -> u32 {
    address.wrapping_sub(1 << REGION_BITS) / stride.max(1)
}

/// The same shared address in the block of this rank. One that is in no block is zero.
pub(crate) fn with_rank(address: u32, rank: u32, stride: u32) -> u32 {
    let first = address - rank_of(address, stride).wrapping_mul(stride).min(address);
    first.checked_add(rank.saturating_mul(stride)).unwrap_or(0)
}
