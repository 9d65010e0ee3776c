//! File operations that several parts share.

use std::{
    fs::{File, Permissions, TryLockError},
    io::{ErrorKind, Write},
    os::unix::fs::PermissionsExt,
    path::{Component, Path, PathBuf},
    thread,
};

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use kernel_matrix_cells::InputError;
use rattler_digest::{Sha256, compute_bytes_digest, compute_file_digest};
use walkdir::WalkDir;

use crate::sys::{limits, process};

/// Replaces a file in one step, so that no reader sees a part of it.
pub fn write_atomically(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    replace(path, |file| Ok(file.write_all(contents.as_ref())?))
}

/// As [`write_atomically`], with contents that `fill` writes.
pub(crate) fn replace(path: &Path, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let attempt = || -> Result<()> {
        let path = std::path::absolute(path)?;
        let folder = path.parent().context("it has no folder")?;
        fs::create_dir_all(folder)?;
        let mut draft = tempfile::Builder::new()
            .prefix(".kernel-matrix-draft-")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        fill(draft.as_file_mut())?;
        draft.persist(path)?;
        Ok(())
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// Writes a new file and the folders above it.
pub(crate) fn create(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    Ok(fs::write(path, contents)?)
}

/// Replaces a file, which may be read-only, with one that has the permissions of `model`.
pub(crate) fn create_like(path: &Path, contents: &[u8], model: &Path) -> Result<()> {
    let permissions = fs::metadata(model)?.permissions();
    remove(path)?;
    create(path, contents)?;
    Ok(fs::set_permissions(path, permissions)?)
}

pub(crate) fn set_mode(path: &Path, mode: u32) -> Result<()> {
    Ok(fs::set_permissions(path, Permissions::from_mode(mode))?)
}

/// Removes a file, link or folder, if it is there.
pub(crate) fn remove(path: &Path) -> Result<()> {
    match fs::symlink_metadata(path) {
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            open_up(path);
            Ok(fs::remove_dir_all(path)?)
        }),
        Ok(_) => Ok(fs::remove_file(path)?),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// Removes those of these names that are in `folder`.
pub(crate) fn remove_each(folder: &Path, names: &[&str]) -> Result<()> {
    names.iter().try_for_each(|name| remove(&folder.join(name)))
}

/// A build may leave folders that their owner cannot write to.
fn open_up(folder: &Path) {
    // The removal that follows tells of what could not be done.
    let _ = set_mode(folder, 0o700);
    let below = entries(folder).into_iter().filter(|(_, path)| path.is_dir() && !path.is_symlink());
    below.for_each(|(_, path)| open_up(&path));
}

/// Leaves an empty folder at `path`.
pub(crate) fn clear(path: &Path) -> Result<()> {
    remove(path)?;
    Ok(fs::create_dir_all(path)?)
}

/// Makes `link` point to `target`, in place of whatever it was.
pub(crate) fn symlink(target: impl AsRef<Path>, link: &Path) -> Result<()> {
    remove(link)?;
    fs::create_dir_all(link.parent().unwrap_or(link))?;
    Ok(fs::os::unix::fs::symlink(target, link)?)
}

/// The names and paths in a folder, sorted. A missing folder has none.
pub(crate) fn entries(folder: &Path) -> Vec<(String, PathBuf)> {
    let found = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found: Vec<_> =
        found.map(|entry| (entry.file_name().to_string_lossy().into(), entry.path())).collect();
    found.sort();
    found
}

/// The files below a folder, relative to it and sorted.
pub(crate) fn files_below(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in WalkDir::new(folder).sort_by_file_name() {
        let entry = entry?;
        if entry.path().is_file() {
            found.push(entry.path().strip_prefix(folder)?.to_owned());
        }
    }
    Ok(found)
}

/// Copies the files below `from` that `to` lacks, as hard links where the file system allows.
pub(crate) fn link_missing(from: &Path, to: &Path) -> Result<()> {
    for file in files_below(from)? {
        let (source, target) = (fs::canonicalize(from.join(&file))?, to.join(&file));
        fs::create_dir_all(target.parent().unwrap_or(to))?;
        if !target.exists() && fs::hard_link(&source, &target).is_err() {
            fs::copy(&source, &target)?;
        }
    }
    Ok(())
}

/// Takes a lock that other threads and processes respect, until the result is dropped.
pub(crate) fn lock(path: &Path, on_wait: impl FnOnce()) -> Result<File> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let file = fs::File::create(path)?.into_parts().0;
    let mut on_wait = Some(on_wait);
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => on_wait.take().map_or((), |tell| tell()),
            Err(error) => return Err(error).context(format!("cannot lock {}", path.display())),
        }
        process::unless_interrupted()?;
        thread::sleep(process::PAUSE);
    }
}

pub(crate) fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(compute_bytes_digest::<Sha256>(bytes))
}

/// A digest that is short enough for a folder's name.
pub(crate) fn short_digest(bytes: impl AsRef<[u8]>) -> String {
    sha256(bytes)[..10].to_owned()
}

pub(crate) fn file_sha256(path: &Path) -> Result<String> {
    let digest = compute_file_digest::<Sha256>(path);
    Ok(hex::encode(digest.with_context(|| format!("cannot read {}", path.display()))?))
}

/// A digest of the names and contents of the files below a folder.
pub(crate) fn tree_sha256(folder: &Path) -> Result<String> {
    let line =
        |file: PathBuf| Ok(format!("{} {}\n", file_sha256(&folder.join(&file))?, file.display()));
    Ok(sha256(files_below(folder)?.into_iter().map(line).collect::<Result<String>>()?))
}

/// A path as text, for a command line or an environment variable.
pub(crate) fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// A path without `.` and `..`.
pub(crate) fn normalize(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(plain.pop()),
            Component::CurDir => {}
            other => plain.push(other),
        }
    }
    plain
}

/// Parses a file that need not be there.
pub(crate) fn parse_if_present<T>(
    path: &Path,
    parse: impl FnOnce(&str) -> Result<T, InputError>,
) -> Result<Option<T>> {
    let is_large = path.metadata().is_ok_and(|file| file.len() > limits::PARSED_BYTES);
    ensure!(
        !is_large,
        InputError(format!("{} is over {} MiB", path.display(), limits::PARSED_BYTES >> 20))
    );
    let parsed = match fs::read(path) {
        Err(_) if path.is_symlink() && !path.exists() => {
            Err(InputError::new("the link leads nowhere"))
        }
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        bytes => String::from_utf8(bytes?)
            .map_err(|_| InputError::new("it is not UTF-8 text; save it as UTF-8")),
    };
    let parsed = parsed.and_then(|text| parse(text.trim_start_matches('\u{feff}')));
    Ok(Some(parsed.map_err(|error| InputError(format!("{}: {error}", path.display())))?))
}
