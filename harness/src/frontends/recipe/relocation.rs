//! Puts a package's files in another prefix than the one that they were built in, as conda does.

use std::path::Path;

use anyhow::Result;
use fs_err as fs;
use globset::GlobSet;
use kernel_matrix_cells::feedstock::PrefixDetection;
use kernel_matrix_ptx::fat_binary;
use memchr::memmem;
use rattler::install::link::copy_and_replace_placeholders;
use rattler_conda_types::{Subdir, package::FileMode};

use super::package::glob_set;
use crate::sys::files::{self, text};

pub(super) struct Relocation<'a> {
    from: &'a Path,
    to: &'a Path,
    ignored: GlobSet,
    ignores_binaries: bool,
    texts: GlobSet,
    binaries: GlobSet,
}

impl<'a> Relocation<'a> {
    pub(super) fn new(from: &'a Path, to: &'a Path, rules: &PrefixDetection) -> Result<Self> {
        Ok(Self {
            from,
            to,
            ignored: glob_set(&rules.ignored)?,
            ignores_binaries: rules.ignores_binaries,
            texts: glob_set(&rules.texts)?,
            binaries: glob_set(&rules.binaries)?,
        })
    }

    /// Copies `source`, which is the package's file `name`.
    pub(super) fn copy(&self, name: &Path, source: &Path, target: &Path) -> Result<()> {
        if let Ok(link) = source.read_link() {
            let moved = link.strip_prefix(self.from).map(|inside| self.to.join(inside));
            return files::symlink(moved.as_ref().unwrap_or(&link), target);
        }
        let mut bytes = fs::read(source)?;
        if let Some(mode) = self.mode(name, &bytes) {
            bytes = self.replace(&bytes, mode)?;
        }
        files::remove(target)?;
        files::create(target, bytes)?;
        Ok(fs::set_permissions(target, fs::metadata(source)?.permissions())?)
    }

    /// How the prefix is replaced in a file, if at all.
    fn mode(&self, name: &Path, bytes: &[u8]) -> Option<FileMode> {
        let is_binary = self.binaries.is_match(name) || bytes.contains(&0);
        let is_ignored = self.ignored.is_match(name)
            || (is_binary && self.ignores_binaries)
            || name.extension() == Some("pyc".as_ref());
        if is_ignored || memmem::find(bytes, text(self.from).as_bytes()).is_none() {
            return None;
        }
        Some(if is_binary && !self.texts.is_match(name) {
            FileMode::Binary
        } else {
            FileMode::Text
        })
    }

    /// GPU code stays as it is. It names headers only because of the `-lineinfo` that tests add,
    /// and the emulated GPU knows it by its bytes.
    fn replace(&self, mut bytes: &[u8], mode: FileMode) -> Result<Vec<u8>> {
        let (from, to, mut replaced) = (text(self.from), text(self.to), Vec::new());
        while !bytes.is_empty() {
            let whole = |start: usize| {
                let length = fat_binary::length(&bytes[start..]).filter(|length| *length > 0)?;
                Some((start, bytes[start..].get(..length)?))
            };
            let next = memmem::find_iter(bytes, &fat_binary::MAGIC).find_map(whole);
            let (start, code) = next.unwrap_or((bytes.len(), &[]));
            let host = &bytes[..start];
            copy_and_replace_placeholders(host, &mut replaced, &from, &to, &Subdir::Linux64, mode)?;
            replaced.extend(code);
            bytes = &bytes[start + code.len()..];
        }
        Ok(replaced)
    }
}
