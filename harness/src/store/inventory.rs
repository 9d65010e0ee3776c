//! What a toolchain held when it was made, so that damage to it is not taken for a subject's fault.
//!
//! It is read in every run, so a file is read only if its time has changed.

use std::{
    ffi::OsStr,
    io::{self, ErrorKind},
    os::{fd::AsFd, unix::ffi::OsStrExt},
    path::Path,
};

use anyhow::Result;
use fs_err as fs;
use rayon::prelude::*;
use rustix::fs::{AtFlags, statat};
use walkdir::WalkDir;

use crate::files;

const FILE: &str = "toolchain.files";

/// Stored as its three numbers and its name's length, each in 8 little-endian bytes, and the name.
struct Entry<'a> {
    /// Its size, and whether it can be run.
    shape: u64,
    time: u64,
    checksum: u64,
    name: &'a Path,
}

/// Writes down the files and links below `folder`.
pub(super) fn take(folder: &Path) -> Result<()> {
    let (top, mut bytes) = (fs::File::open(folder)?, Vec::new());
    // Python rewrites its own caches.
    let walk = WalkDir::new(folder).into_iter().filter_entry(|e| e.file_name() != "__pycache__");
    for entry in walk {
        let entry = entry?;
        let name = entry.path().strip_prefix(folder)?;
        if !entry.file_type().is_dir() && name != FILE {
            let ((shape, time), checksum) = (look(&top, name)?, checksum(entry.path())?);
            let name = name.as_os_str().as_bytes();
            for number in [shape, time, checksum, name.len() as u64] {
                bytes.extend_from_slice(&number.to_le_bytes());
            }
            bytes.extend_from_slice(name);
        }
    }
    files::write_atomically(&folder.join(FILE), bytes)
}

/// What is wrong with `folder`, if anything is. One without an inventory is taken as it is.
pub(super) fn damage(folder: &Path) -> Result<Option<String>> {
    let bytes = match fs::read(folder.join(FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            // A cache that cannot be written to still serves.
            let _ = take(folder);
            return Ok(None);
        }
        bytes => bytes?,
    };
    let Some(entries) = parse(&bytes) else { return Ok(Some(format!("{FILE} is cut short"))) };
    let top = fs::File::open(folder)?;
    let differs = |entry: &&Entry<'_>| match look(&top, entry.name) {
        Ok((shape, time)) => shape != entry.shape || time != entry.time,
        Err(_) => true,
    };
    let suspects: Vec<_> = entries.par_iter().with_min_len(1024).filter(differs).collect();
    for Entry { shape, checksum: expected, name, .. } in &suspects {
        match look(&top, name) {
            Err(_) => return Ok(Some(format!("{} is missing", name.display()))),
            Ok((now, _)) if now == *shape && checksum(&folder.join(name))? == *expected => {}
            Ok(_) => return Ok(Some(format!("{} has changed", name.display()))),
        }
    }
    // Only times differ, as after a CI job has restored the cache.
    if !suspects.is_empty() {
        let _ = take(folder);
    }
    Ok(None)
}

fn parse(mut bytes: &[u8]) -> Option<Vec<Entry<'_>>> {
    let mut entries = Vec::new();
    loop {
        let (head, rest) = bytes.split_first_chunk::<32>()?;
        let number = |at: usize| u64::from_le_bytes(head.as_chunks().0[at]);
        let (name, rest) = rest.split_at_checked(number(3) as usize)?;
        let name = Path::new(OsStr::from_bytes(name));
        entries.push(Entry { shape: number(0), time: number(1), checksum: number(2), name });
        if rest.is_empty() {
            return Some(entries);
        }
        bytes = rest;
    }
}

/// A file's shape and time.
fn look(top: &fs::File, name: &Path) -> io::Result<(u64, u64)> {
    let stat = statat(top.as_fd(), name, AtFlags::SYMLINK_NOFOLLOW)?;
    let shape = (stat.st_size as u64) << 1 | u64::from(stat.st_mode & 0o100 != 0);
    Ok((shape, (stat.st_mtime as u64) << 30 | stat.st_mtime_nsec))
}

fn checksum(path: &Path) -> Result<u64> {
    let mut sum = flate2::CrcWriter::new(io::sink());
    match std::fs::read_link(path) {
        Ok(target) => io::copy(&mut target.as_os_str().as_bytes(), &mut sum)?,
        Err(_) => {
            io::copy(&mut io::BufReader::with_capacity(1 << 16, fs::File::open(path)?), &mut sum)?
        }
    };
    Ok(sum.crc().sum().into())
}
