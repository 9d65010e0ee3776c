//! What a toolchain held when it was made, so that damage to it is not taken for a subject's fault.
//!
//! It is read in every run, so a file is read only if its time has changed.

use std::{
    collections::HashSet,
    ffi::OsStr,
    io::{self, ErrorKind},
    os::{fd::AsFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use fs_err as fs;
use rayon::prelude::*;
use rustix::fs::{Access, AtFlags, accessat, statat};
use walkdir::WalkDir;

use crate::sys::files;

const FILE: &str = "toolchain.files";

/// Stored as its three numbers and its name's length, each in 8 little-endian bytes, and the name.
struct Entry {
    /// Its size, and whether it can be run.
    shape: u64,
    time: u64,
    checksum: u64,
    name: PathBuf,
}

/// A toolchain that was found whole.
pub(crate) struct Inventory {
    pub(crate) folder: PathBuf,
    entries: Vec<Entry>,
    /// Its folders, with their times. These tell of a file that was taken away and put back.
    stamps: Vec<(PathBuf, Option<Stamp>)>,
}

type Stamp = (u64, i64, u64);

/// Writes down the files and links below `folder`.
pub(super) fn take(folder: &Path) -> Result<()> {
    let (top, mut entries) = (fs::File::open(folder)?, Vec::new());
    for entry in WalkDir::new(folder) {
        let entry = entry?;
        let name = entry.path().strip_prefix(folder)?.to_owned();
        if !entry.file_type().is_dir() && name != Path::new(FILE) {
            let ((shape, time), checksum) = (look(&top, &name)?, checksum(entry.path())?);
            entries.push(Entry { shape, time, checksum, name });
        }
    }
    write(folder, &entries)
}

/// Adds the bytecode that has been written since, so that damage to it shows too.
pub(super) fn add_bytecode(folder: &Path) -> Result<()> {
    let top = fs::File::open(folder)?;
    let mut entries = parse(&fs::read(folder.join(FILE))?).context("its inventory is cut short")?;
    let known: HashSet<_> = entries.iter().map(|entry| entry.name.clone()).collect();
    for entry in WalkDir::new(folder) {
        let entry = entry?;
        let name = entry.path().strip_prefix(folder)?;
        if name.as_os_str().as_bytes().ends_with(b".pyc") && !known.contains(name) {
            let ((shape, time), checksum) = (look(&top, name)?, checksum(entry.path())?);
            entries.push(Entry { shape, time, checksum, name: name.to_owned() });
        }
    }
    write(folder, &entries)
}

impl Inventory {
    /// Compares `folder` with its inventory. The inner error says what is wrong with it.
    pub(super) fn check(folder: &Path) -> Result<Result<Self, String>> {
        let bytes = match fs::read(folder.join(FILE)) {
            Err(e) if matches!(e.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {
                return Ok(Err(unreadable(Path::new(FILE), &e)));
            }
            bytes => bytes?,
        };
        let Some(entries) = parse(&bytes) else { return Ok(Err(format!("{FILE} is cut short"))) };
        let top = fs::File::open(folder)?;
        let stamped = |name: &Path| (name.to_owned(), stamp(&top, name));
        let stamps = quiet_folders(&entries).into_iter().map(stamped).collect();
        let mut inventory = Self { folder: folder.to_owned(), entries, stamps };

        let suspects = inventory.suspects(&top);
        for index in suspects.iter().rev() {
            let entry = &inventory.entries[*index];
            let is_bytecode = entry.name.parent().is_some_and(|at| at.ends_with("__pycache__"));
            match inventory.compare(&top, entry)? {
                // Only its time differs, as after a CI job has restored the cache.
                Ok(time) => inventory.entries[*index].time = time,
                // Any Python may have written it again, and each can do without it.
                Err(_) if is_bytecode && files::remove(&folder.join(&entry.name)).is_ok() => {
                    inventory.entries.swap_remove(*index);
                }
                Err(damage) => return Ok(Err(damage)),
            }
        }
        if !suspects.is_empty() {
            // A cache that cannot be written to still serves.
            let _ = write(folder, &inventory.entries);
        }
        Ok(Ok(inventory))
    }

    /// What has happened to it since the check, even if that has been undone.
    pub(crate) fn change(&self) -> Result<Option<String>> {
        let top = fs::File::open(&self.folder)?;
        if let Some(entry) = self.suspects(&top).first().map(|index| &self.entries[*index]) {
            let touched = || format!("{} was written to", entry.name.display());
            return Ok(Some(self.compare(&top, entry)?.err().unwrap_or_else(touched)));
        }
        let found = self.stamps.iter().find(|(name, then)| stamp(&top, name) != *then);
        Ok(found.map(|(name, _)| format!("a file came or went in {}", name.display())))
    }

    /// The numbers of the entries whose files have another shape or time, in order.
    fn suspects(&self, top: &fs::File) -> Vec<usize> {
        let differs =
            |entry: &Entry| look(top, &entry.name).ok() != Some((entry.shape, entry.time));
        self.entries.par_iter().with_min_len(1024).positions(differs).collect()
    }

    /// The time of a file that is whole, or else what is wrong with it.
    fn compare(&self, top: &fs::File, entry: &Entry) -> Result<Result<u64, String>> {
        let is_same = || anyhow::Ok(checksum(&self.folder.join(&entry.name))? == entry.checksum);
        Ok(match look(top, &entry.name) {
            Ok((shape, time)) if shape == entry.shape && is_same()? => Ok(time),
            Ok(_) => Err(format!("{} has changed", entry.name.display())),
            Err(error) => Err(unreadable(&entry.name, &error)),
        })
    }
}

fn unreadable(name: &Path, error: &io::Error) -> String {
    let is_closed = error.kind() == ErrorKind::PermissionDenied;
    format!("{} {}", name.display(), if is_closed { "cannot be read" } else { "is missing" })
}

/// The folders in which nothing is ever written: not the top one, nor those of Python's modules.
fn quiet_folders(entries: &[Entry]) -> Vec<&Path> {
    let (mut all, mut busy, mut last) = (HashSet::new(), HashSet::new(), None);
    for name in entries.iter().map(|entry| entry.name.as_os_str().as_bytes()) {
        let Some(folder) = name.iter().rposition(|byte| *byte == b'/').map(|at| &name[..at]) else {
            continue;
        };
        if name.ends_with(b".py") || name.ends_with(b".pyc") {
            busy.insert(folder);
        } else if last.replace(folder) != Some(folder) {
            all.insert(folder);
        }
    }
    all.difference(&busy).map(|name| Path::new(OsStr::from_bytes(name))).collect()
}

fn write(folder: &Path, entries: &[Entry]) -> Result<()> {
    let mut bytes = Vec::new();
    for Entry { shape, time, checksum, name } in entries {
        let name = name.as_os_str().as_bytes();
        for number in [*shape, *time, *checksum, name.len() as u64] {
            bytes.extend_from_slice(&number.to_le_bytes());
        }
        bytes.extend_from_slice(name);
    }
    files::write_atomically(&folder.join(FILE), bytes)
}

fn parse(mut bytes: &[u8]) -> Option<Vec<Entry>> {
    let mut entries = Vec::new();
    loop {
        let (head, rest) = bytes.split_first_chunk::<32>()?;
        let number = |at: usize| u64::from_le_bytes(head.as_chunks().0[at]);
        let (name, rest) = rest.split_at_checked(number(3) as usize)?;
        let name = OsStr::from_bytes(name).into();
        entries.push(Entry { shape: number(0), time: number(1), checksum: number(2), name });
        if rest.is_empty() {
            return Some(entries);
        }
        bytes = rest;
    }
}

/// The shape and time of a file that can be read.
fn look(top: &fs::File, name: &Path) -> io::Result<(u64, u64)> {
    let stat = statat(top.as_fd(), name, AtFlags::SYMLINK_NOFOLLOW)?;
    if stat.st_mode & 0o400 == 0 {
        return Err(ErrorKind::PermissionDenied.into());
    } else if stat.st_mode & 0o044 != 0o044 {
        accessat(top.as_fd(), name, Access::READ_OK, AtFlags::empty())?;
    }
    let shape = (stat.st_size as u64) << 1 | u64::from(stat.st_mode & 0o100 != 0);
    Ok((shape, (stat.st_mtime as u64) << 30 | stat.st_mtime_nsec))
}

/// A folder's inode and its change time, which no program can set back.
fn stamp(top: &fs::File, name: &Path) -> Option<Stamp> {
    let stat = statat(top.as_fd(), name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
    Some((stat.st_ino, stat.st_ctime, stat.st_ctime_nsec))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytecode_that_has_changed_is_removed_and_new_bytecode_is_no_damage() {
        let top = tempfile::tempdir().unwrap();
        let at = |name: &str| top.path().join(name);
        for name in ["a/m.py", "a/__pycache__/m.pyc", "a/__pycache__/n.pyc", "b/m.py", "b/data"] {
            files::create(&at(name), "whole").unwrap();
        }
        take(top.path()).unwrap();
        let check = || Inventory::check(top.path()).unwrap().unwrap();
        let before = check();
        files::create(&at("b/__pycache__/m.pyc"), "new").unwrap();
        assert_eq!(before.change().unwrap(), None);

        files::create(&at("a/__pycache__/m.pyc"), "cut").unwrap();
        assert_eq!(before.change().unwrap().unwrap(), "a/__pycache__/m.pyc has changed");
        assert_eq!(check().change().unwrap(), None);
        assert!(!at("a/__pycache__/m.pyc").exists() && at("a/__pycache__/n.pyc").exists());
    }
}
