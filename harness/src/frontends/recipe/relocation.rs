//! Puts a package's files in another prefix than the one that they were built in, as conda does.

use std::path::{Path, PathBuf};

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
    ignores_other_binaries: bool,
    only_texts: Option<GlobSet>,
    binaries: GlobSet,
}

impl<'a> Relocation<'a> {
    pub(super) fn new(
        from: &'a Path,
        to: &'a Path,
        rules: &PrefixDetection,
        names: &[PathBuf],
    ) -> Result<Self> {
        let if_any = |set: GlobSet| names.iter().any(|name| set.is_match(name)).then_some(set);
        let has_only_some = if_any(glob_set(&rules.only_binaries)?).is_some();
        Ok(Self {
            from,
            to,
            ignored: glob_set(&rules.ignored)?,
            ignores_other_binaries: rules.ignores_other_binaries || has_only_some,
            only_texts: if_any(glob_set(&rules.only_texts)?),
            binaries: glob_set(&rules.binaries)?,
        })
    }

    /// Copies `source`, which is the package's file `name`.
    pub(super) fn copy(&self, name: &Path, source: &Path, target: &Path) -> Result<()> {
        if let Ok(link) = source.read_link() {
            return files::symlink(link, target);
        }
        let mut bytes = fs::read(source)?;
        if let Some(mode) = self.mode(name, &bytes) {
            bytes = self.replace(&bytes, mode)?;
        }
        files::create_like(target, &bytes, source)
    }

    /// How the prefix is replaced in a file, if at all.
    fn mode(&self, name: &Path, bytes: &[u8]) -> Option<FileMode> {
        let is_ignored = self.ignored.is_match(name) || name.extension() == Some("pyc".as_ref());
        if is_ignored || memmem::find(bytes, text(self.from).as_bytes()).is_none() {
            None
        } else if self.binaries.is_match(name) {
            Some(FileMode::Binary)
        } else if bytes.contains(&0) {
            (!self.ignores_other_binaries).then_some(FileMode::Binary)
        } else {
            self.only_texts.as_ref().is_none_or(|set| set.is_match(name)).then_some(FileMode::Text)
        }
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
