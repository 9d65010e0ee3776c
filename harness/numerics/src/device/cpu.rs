//! This machine's processor.

use std::env;
use std::ffi::c_void;
use std::ops::Range;

use super::{Device, Download, Launch, Stream};
use crate::{guarded::Guarded, verdict::Stop};

const ALIGNMENT: usize = 256;

#[derive(Default)]
pub(super) struct Cpu {
    /// Each allocation, with its aligned part.
    allocations: Vec<(Vec<u8>, Range<usize>)>,
}

impl Device for Cpu {
    fn name(&self) -> &str {
        env::consts::ARCH
    }

    fn stream(&self) -> Stream {
        Stream::Host
    }

    fn upload(&mut self, Guarded { bytes, .. }: &Guarded) -> Result<*mut c_void, String> {
        let mut memory = vec![0; bytes.len() + ALIGNMENT];
        let start = memory.as_ptr().align_offset(ALIGNMENT);
        let part = start..start + bytes.len();
        memory[part.clone()].copy_from_slice(bytes);
        let address = memory.as_mut_ptr().wrapping_add(start);
        self.allocations.push((memory, part));
        Ok(address.cast())
    }

    fn launch(&mut self, _: &Launch<'_>) -> Result<(), Stop> {
        Err(Stop::Unsupported("a `__global__` function has no host code".to_owned()))
    }

    fn finish(&mut self) -> Result<Vec<Download>, Stop> {
        Ok(self.allocations.drain(..).map(|(memory, part)| memory[part].to_vec().into()).collect())
    }

    fn incompatibilities(&self) -> &'static [&'static str] {
        &[]
    }
}
