//! The types of C in which callers pass things.

use std::ffi::{CStr, c_char};
use std::{ptr, slice};

use crate::status::{Outcome, Status};

/// An address on the device or on the host.
pub(crate) type Address = u64;
/// A stream, an event, a graph, a node or a kernel.
pub(crate) type Handle = usize;

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Dim3(pub(crate) [u32; 3]);

/// Where a caller wants a result. Only a caller makes one, and vouches that it is null or valid.
#[repr(transparent)]
pub(crate) struct Out<T>(*mut T);

/// A value or an array of the caller's, on the same terms.
#[repr(transparent)]
pub(crate) struct In<T>(*const T);

impl Dim3 {
    pub(crate) fn count(self) -> u32 {
        self.0.into_iter().fold(1, u32::saturating_mul)
    }
}

impl<T: Copy> Out<T> {
    pub(crate) fn is_null(&self) -> bool {
        self.0.is_null()
    }

    pub(crate) fn set(&self, value: T) -> Outcome {
        self.set_all(&[value])
    }

    /// For a result that the caller may not want.
    pub(crate) fn offer(&self, value: T) {
        _ = self.set(value);
    }

    /// The function's contract has to give the caller's array room for `values`.
    pub(crate) fn set_all(&self, values: &[T]) -> Outcome {
        if self.is_null() {
            return Err(Status::INVALID_VALUE);
        }
        // SAFETY: the caller vouches for the pointer.
        unsafe { ptr::copy(values.as_ptr(), self.0, values.len()) };
        Ok(())
    }

    /// What it holds before the call.
    pub(crate) fn get(&self) -> Outcome<T> {
        In(self.0).get().copied()
    }
}

impl<T> In<T> {
    pub(crate) fn address(&self) -> usize {
        self.0.expose_provenance()
    }

    pub(crate) fn get(&self) -> Outcome<&T> {
        self.all(1).map(|all| &all[0])
    }

    /// The function's contract has to give the caller's array `count` elements.
    pub(crate) fn all(&self, count: usize) -> Outcome<&[T]> {
        match (count, self.0.is_null()) {
            (0, _) => Ok(&[]),
            (_, true) => Err(Status::INVALID_VALUE),
            // SAFETY: the caller vouches for the pointer.
            _ => Ok(unsafe { slice::from_raw_parts(self.0, count) }),
        }
    }

    /// An address that a caller gave earlier.
    ///
    /// # Safety
    ///
    /// It must still be valid.
    pub(crate) unsafe fn at(address: usize) -> Self {
        Self(ptr::with_exposed_provenance(address))
    }
}

impl In<c_char> {
    pub(crate) fn text(&self) -> Outcome<String> {
        self.get()?;
        // SAFETY: the caller vouches for a C string.
        Ok(unsafe { CStr::from_ptr(self.0) }.to_string_lossy().into_owned())
    }
}
