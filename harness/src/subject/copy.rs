//! The copy of a subject that a cell builds.

use std::{
    io::ErrorKind,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use fs_err as fs;
use kernel_matrix_cells::InputError;
use walkdir::{DirEntry, WalkDir};

use super::Subject;
use crate::{
    files,
    limits::{TREE_BYTES, TREE_DEPTH, TREE_ENTRIES},
};

impl Subject {
    /// Its files and folders, as [`contents`] gives them.
    pub(crate) fn contents(&self, except: &[&Path]) -> Result<Vec<PathBuf>> {
        contents(&self.root, &[except, &[&self.cache]].concat())
    }

    /// Copies its contents, with its edits.
    pub(crate) fn copy_to(&self, target: &Path, except: &[&Path]) -> Result<()> {
        copy_tree(&self.root, target, except)?;
        self.edits.iter().try_for_each(|(file, bytes)| files::create(&target.join(file), bytes))
    }
}

/// The files and folders below `root`, relative to it and through links. Caches, earlier builds
/// and the folders in `except` are left out. A tree beyond the limits is refused.
pub(super) fn contents(root: &Path, except: &[&Path]) -> Result<Vec<PathBuf>> {
    let wanted = |entry: &DirEntry| {
        entry.depth() == 0 || !(is_litter(entry) || except.contains(&entry.path()))
    };
    let (mut contents, mut bytes) = (Vec::new(), 0u64);
    for entry in WalkDir::new(root).follow_links(true).into_iter().filter_entry(wanted) {
        let entry = match entry {
            Err(e) if e.loop_ancestor().is_some() => continue,
            // A link that leads nowhere, or to itself.
            Err(e) if e.path().is_some_and(|path| path.is_symlink() && !path.exists()) => continue,
            Err(e) if e.io_error().is_some_and(|e| e.kind() == ErrorKind::NotFound) => continue,
            entry => entry?,
        };
        let name = entry.path().strip_prefix(root)?;
        let beyond = |limit: String| {
            InputError(format!(
                "the subject has more than {limit}, reached at {}; a folder that holds a file \
                 named CACHEDIR.TAG is left out",
                name.display()
            ))
        };
        if entry.file_type().is_file() {
            bytes = bytes.saturating_add(entry.metadata().map_or(0, |file| file.len()));
        }
        ensure!(bytes <= TREE_BYTES, beyond(format!("{} GiB", TREE_BYTES >> 30)));
        ensure!(entry.depth() <= TREE_DEPTH, beyond(format!("{TREE_DEPTH} levels of folders")));
        ensure!(
            contents.len() <= TREE_ENTRIES,
            beyond(format!("{TREE_ENTRIES} files and folders"))
        );
        contents.push(name.to_owned());
    }
    Ok(contents)
}

/// Copies the [`contents`] of `root`, and makes them writable.
pub(crate) fn copy_tree(root: &Path, target: &Path, except: &[&Path]) -> Result<()> {
    for name in contents(root, except)? {
        let (original, copy) = (root.join(&name), target.join(&name));
        if original.is_dir() {
            fs::create_dir_all(copy)?;
        } else if original.is_file() {
            fs::copy(original, &copy)?;
            files::set_mode(&copy, fs::metadata(&copy)?.mode() | 0o200)?;
        }
    }
    Ok(())
}

pub(super) fn is_litter(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    let in_build = entry.path().parent().is_some_and(|parent| parent.ends_with("build"));
    entry.file_type().is_dir()
        && ([".git", "__pycache__", "kernel-matrix-out"].contains(&&*name)
            || (in_build && (name.starts_with("temp.") || name.starts_with("lib.")))
            || ["CACHEDIR.TAG", "pyvenv.cfg", "conda-meta"]
                .iter()
                .any(|m| entry.path().join(m).exists()))
}
