//! The bytes of one allocation: an array between two guard bands.

use std::ops::Range;

/// NaN in every floating-point type, and -1 as an integer.
pub(crate) const POISON: u8 = 0xff;
/// A tiny finite number in every floating-point type. Adding to NaN may leave its bits as they
/// are, so a stray accumulation shows only in a band like this.
const CANARY: u8 = 0x85;
/// Keeps the allocation's alignment.
const GUARD_BYTES: usize = 4096;

pub(crate) struct Guarded {
    pub(crate) name: &'static str,
    /// What is uploaded.
    pub(crate) bytes: Vec<u8>,
    /// Where in `bytes` the array lies.
    pub(crate) array: Range<usize>,
    writable: bool,
}

impl Guarded {
    /// Its bands are NaN, so that a read past either end spoils the outputs.
    pub(crate) fn read_only(name: &'static str, contents: &[u8], skew: usize) -> Self {
        Self::new(name, contents, skew, POISON, false)
    }

    pub(crate) fn writable(name: &'static str, contents: &[u8], skew: usize) -> Self {
        Self::new(name, contents, skew, CANARY, true)
    }

    fn new(name: &'static str, contents: &[u8], skew: usize, band: u8, writable: bool) -> Self {
        let start = GUARD_BYTES + skew;
        let array = start..start + contents.len();
        let mut bytes = vec![band; array.end + GUARD_BYTES];
        bytes[array.clone()].copy_from_slice(contents);
        Self { name, bytes, array, writable }
    }

    /// Given the allocation after the call, returns its array, or says what should not have changed.
    pub(crate) fn inspect<'a>(&self, after: &'a [u8]) -> Result<&'a [u8], String> {
        let (name, Range { start, end }) = (self.name, self.array.clone());
        let first_change = |mut range: Range<usize>| {
            let differs = after[range.clone()] != self.bytes[range.clone()];
            differs.then(|| range.find(|&at| after[at] != self.bytes[at])).flatten()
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
        if let Some(at) = first_change(start..end).filter(|_| !self.writable) {
            return Err(format!(
                "changed byte {} of `{name}`, which it must not write",
                at - start
            ));
        }
        Ok(&after[start..end])
    }
}
