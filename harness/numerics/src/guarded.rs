//! The bytes of one allocation: an array between two guard bands.

use std::{ffi::c_void, ops::Range, ptr};

use crate::device::Download;

/// NaN in every floating-point type, and -1 as an integer.
pub(crate) const POISON: u8 = 0xff;
/// A tiny finite number in every floating-point type. Adding to NaN may leave its bits as they
/// are, so a stray accumulation shows only in a band like this.
const CANARY: u8 = 0x85;
/// Keeps the allocation's alignment.
const GUARD_BYTES: usize = 4096;

pub(crate) struct Guarded {
    pub(crate) name: String,
    pub(crate) start: Start,
    /// What is uploaded.
    pub(crate) bytes: Vec<u8>,
    /// Where in `bytes` the array lies.
    pub(crate) array: Range<usize>,
    writable: bool,
}

/// What the array holds at first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start {
    Filled,
    /// Poison, which must not be read.
    Unwritten,
    /// Poison, all of which must be overwritten.
    ToBeWritten,
}

impl Guarded {
    /// Its bands are NaN, so that a read past either end spoils the outputs.
    pub(crate) fn read_only(name: &str, contents: &[u8], skew: usize) -> Self {
        Self::new(name, contents, skew, POISON, false)
    }

    pub(crate) fn writable(name: &str, contents: &[u8], skew: usize) -> Self {
        Self::new(name, contents, skew, CANARY, true)
    }

    pub(crate) fn output(name: &str, size: usize, skew: usize) -> Self {
        Self { start: Start::ToBeWritten, ..Self::writable(name, &vec![POISON; size], skew) }
    }

    pub(crate) fn workspace(name: &str, size: usize) -> Self {
        Self { start: Start::Unwritten, ..Self::output(name, size, 0) }
    }

    /// The array's address, given the allocation's. An empty one is NULL, as in PyTorch.
    pub(crate) fn address(&self, base: *mut c_void) -> *mut c_void {
        if self.array.is_empty() {
            ptr::null_mut()
        } else {
            base.wrapping_byte_add(self.array.start)
        }
    }

    fn new(name: &str, contents: &[u8], skew: usize, band: u8, writable: bool) -> Self {
        let start = GUARD_BYTES + skew;
        let array = start..start + contents.len();
        let mut bytes = vec![band; array.end + GUARD_BYTES];
        bytes[array.clone()].copy_from_slice(contents);
        Self { name: name.to_owned(), start: Start::Filled, bytes, array, writable }
    }

    /// Given the allocation after the call, returns its array, or says what should not have changed.
    pub(crate) fn inspect<'a>(&self, after: &'a Download) -> Result<&'a [u8], String> {
        let (name, Range { start, end }) = (&self.name, self.array.clone());
        let (unwritten, after) = (after.unwritten, &after.bytes);
        let first_change = |mut range: Range<usize>| {
            // Comparing whole slices is far quicker than searching them.
            if after[range.clone()] == self.bytes[range.clone()] {
                return None;
            }
            range.find(|&at| after[at] != self.bytes[at])
        };
        if let Some(at) = first_change(0..start) {
            return Err(format!("wrote {} bytes before the start of `{name}`", start - at));
        }
        if let Some(at) = first_change(end..self.bytes.len()) {
            return Err(format!(
                "wrote past the end of `{name}`, at byte {} of {}",
                at - start,
                end - start
            ));
        }
        if !self.writable
            && let Some(at) = first_change(start..end)
        {
            return Err(format!(
                "changed byte {} of `{name}`, which it must not write",
                at - start
            ));
        }
        if self.start == Start::ToBeWritten
            && let Some(at) = unwritten
        {
            return Err(format!("never wrote byte {at} of the {} of `{name}`", end - start));
        }
        Ok(&after[start..end])
    }
}
