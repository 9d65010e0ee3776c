//! Compilers do not all notice a full disk, or say so, and on one their messages are lost too.

use std::{env, fs::File, path::Path};

use anyhow::{Result, ensure};
use rustix::fs::{StatVfs, fstatvfs, statvfs};

/// With less than this left, a write may have been cut short.
const FULL: u64 = 64 << 10;
/// A compiler that fails removes its temporary files, and so frees up to about this much.
const NEARLY_FULL: u64 = 64 << 20;

/// An error if a command that wrote to `log` and in `folder` may have run out of room.
pub(super) fn check(log: &File, folder: Option<&Path>, succeeded: bool) -> Result<()> {
    let has = |disk: StatVfs, bytes: u64| {
        // Some file systems state no size, or no number of files.
        let room = disk.f_blocks == 0 || disk.f_bavail.saturating_mul(disk.f_frsize) >= bytes;
        room && (disk.f_files == 0 || disk.f_favail >= bytes >> 20)
    };
    let lost_output = fstatvfs(log).is_ok_and(|disk| !has(disk, FULL));
    ensure!(!lost_output, "the disk of {} is full", env::temp_dir().display());
    if let Some(folder) = folder {
        let needed = if succeeded { FULL } else { NEARLY_FULL };
        let is_short = statvfs(folder).is_ok_and(|disk| !has(disk, needed));
        ensure!(!is_short, "the disk of {} is full, or nearly", folder.display());
    }
    Ok(())
}
