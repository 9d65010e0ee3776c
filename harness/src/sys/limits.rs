//! How much a subject may hold and print, and how long a registry may stay silent.

use std::{env, time::Duration};

/// Of a subject, and of an archive both packed and unpacked.
pub(crate) const TREE_BYTES: u64 = 4 << 30;
pub(crate) const TREE_ENTRIES: usize = 100_000;
pub(crate) const TREE_DEPTH: usize = 64;

/// Of a file that is read whole to be parsed.
pub(crate) const PARSED_BYTES: u64 = 64 << 20;
/// A cell's log that has grown past this gets the further commands, and not what they print.
pub(crate) const LOG_BYTES: usize = 32 << 20;

/// How long a registry or a git remote may send nothing, if the user has said.
pub(crate) fn named_silence() -> Option<Duration> {
    let seconds = env::var("KERNEL_MATRIX_NETWORK_TIMEOUT").ok()?.parse().ok();
    seconds.filter(|seconds| *seconds > 0).map(Duration::from_secs)
}

/// A mirror may send nothing until it has the whole of a large file itself.
pub(crate) fn silence() -> Duration {
    named_silence().unwrap_or(Duration::from_secs(180))
}
