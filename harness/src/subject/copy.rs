//! The copy of a subject that a cell builds. No link in it leads back to the user's files.

use std::{os::unix::fs::MetadataExt, path::Path};

use anyhow::Result;
use fs_err as fs;

use super::{
    Subject,
    contents::{Contents, Kind, contents},
};
use crate::sys::files;

impl Subject {
    /// Copies its contents, with its edits and its repositories. A linked folder from elsewhere is
    /// put below `linked`, since a `..` in it must not find the link's neighbours.
    pub(crate) fn copy_to(&self, target: &Path, linked: &Path, out: &Path) -> Result<()> {
        let contents = self.contents(Some(out))?;
        let repositories = self.repositories(&contents);
        copy(&self.root, contents, target, Some(linked))?;
        for repository in repositories {
            match repository.work_tree.strip_prefix(&self.root) {
                Ok(name) => repository.mirror(&target.join(name))?,
                Err(_) => repository.mirror_without_files(target.parent().unwrap_or(target))?,
            }
        }
        self.edits.iter().try_for_each(|(file, bytes)| files::create(&target.join(file), bytes))
    }
}

/// Copies the [`contents`] of `root` over what `target` holds, with linked folders in place.
pub(crate) fn copy_tree(
    root: &Path,
    target: &Path,
    cache: &Path,
    out: Option<&Path>,
) -> Result<()> {
    copy(root, contents(root, Some(cache), out)?, target, None)
}

fn copy(root: &Path, contents: Contents, target: &Path, linked: Option<&Path>) -> Result<()> {
    fs::create_dir_all(target)?;
    for (index, (name, kind)) in contents.into_iter().enumerate() {
        let copy = target.join(&name);
        if copy.is_symlink() {
            files::remove(&copy)?;
        }
        match (kind, linked) {
            (Kind::Link(to), _) => files::symlink(target.join(to), &copy)?,
            (Kind::LinkedFolder, Some(linked)) => {
                // The same subject gets the same paths, and each folder a parent of its own.
                let apart = linked.join(index.to_string()).join(&name);
                fs::create_dir_all(&apart)?;
                files::symlink(apart, &copy)?;
            }
            (Kind::Folder | Kind::LinkedFolder, _) => fs::create_dir_all(copy)?,
            (Kind::File, _) if !root.join(&name).exists() => {}
            (Kind::File, _) => {
                fs::copy(root.join(&name), &copy)?;
                files::set_mode(&copy, fs::metadata(&copy)?.mode() | 0o200)?;
            }
        }
    }
    Ok(())
}
