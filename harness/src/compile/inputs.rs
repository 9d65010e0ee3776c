//! What a compile read, and whether all that is still the same.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use kernel_matrix_cells::LOCK_FILE;
use kernel_matrix_trim::{Origin, included_files};
use lazy_regex::bytes_regex;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::{
    compiler::Compiler,
    invocation::{self, Invocation},
};
use crate::{
    cell::Workspace,
    sys::files::{self, normalize},
};

/// Where the preprocessor fails in a larger subject, the failure is not kept.
const MOST_UNREAD: u64 = 16 << 20;

/// The files of a cell's folder, as the compile stage finds them.
pub(super) struct Tree {
    sizes: BTreeMap<PathBuf, u64>,
    /// Of their names and links. Any new file might shadow a header, or answer a `__has_include`.
    pub(super) digest: String,
}

/// The files outside the toolchains that a compile depends on.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Inputs {
    pub(super) digests: BTreeMap<PathBuf, String>,
    /// Whether it may look for files outside the cell's folder and the toolchains.
    pub(super) is_open: bool,
    /// Whether the compiler or the assembler may read files too, which nothing lists.
    pub(super) embeds: bool,
    pub(super) has_library: bool,
}

/// Whether a run writes this file into a project, for people and not for the build.
pub(crate) fn is_our_output(file: &Path) -> bool {
    file.ends_with(LOCK_FILE) || file.as_os_str().as_bytes().ends_with(b".snap.new")
}

impl Tree {
    pub(super) fn read(folder: &Path) -> Result<Self> {
        let (mut sizes, mut names) = (BTreeMap::new(), Vec::new());
        for entry in WalkDir::new(folder).sort_by_file_name() {
            let entry = entry?;
            if !is_our_output(entry.path()) {
                names.extend(entry.path().strip_prefix(folder)?.as_os_str().as_bytes());
                names.extend([0, entry.file_type().is_dir().into()]);
                let mut is_own = !entry.path_is_symlink();
                if !is_own
                    && let Ok(real) = entry.path().canonicalize()
                    && let Ok(name) = real.strip_prefix(folder)
                {
                    names.extend([name.as_os_str().as_bytes(), b"\0"].concat());
                    is_own = true;
                }
                let file = entry.path().metadata().ok().filter(|file| is_own && file.is_file());
                sizes.extend(file.map(|file| (entry.into_path(), file.len())));
            }
        }
        Ok(Self { sizes, digest: files::sha256(names) })
    }

    /// gcc takes such a file in place of a header, and its preprocessor alone does not.
    pub(super) fn has_precompiled_header(&self) -> bool {
        self.sizes.keys().any(|file| file.iter().any(|name| name.as_bytes().ends_with(b".gch")))
    }

    pub(super) fn has_objects(&self) -> bool {
        let is_code = |file: &Path| file.extension().is_some_and(|e| e == "a" || e == "o");
        self.sizes.iter().any(|(file, size)| *size > 0 && is_code(file))
    }
}

impl Inputs {
    pub(super) fn are_unchanged(&self) -> bool {
        self.digests.iter().all(|(file, old)| files::file_sha256(file).is_ok_and(|new| new == *old))
    }
}

impl Compiler<'_> {
    pub(super) fn origin(&self, file: &Path) -> Origin {
        let part = |file: &Path| {
            let found = self.parts.iter().find(|part| file.starts_with(&part.root));
            found.filter(|_| !file.starts_with(&self.folder)).map(|part| part.label.as_str())
        };
        // A recipe's prefixes are links into the toolchains.
        match part(&normalize(file)).or_else(|| part(&file.canonicalize().ok()?)) {
            Some("<torch>") => Origin::Library,
            Some(_) => Origin::System,
            None => Origin::Subject,
        }
    }

    fn is_copied(&self, file: &Path) -> bool {
        file.starts_with(&self.sources) || file.starts_with(self.folder.join(Workspace::LINKED))
    }

    /// Whether a path is neither in the cell's folder nor in a toolchain.
    pub(super) fn is_outside(&self, path: &Path) -> bool {
        let real = path.canonicalize().unwrap_or_else(|_| normalize(path));
        !real.starts_with(&self.folder) && self.origin(path) == Origin::Subject
    }

    /// The inputs of a command. With no preprocessed text, any file of the subject may be one.
    pub(super) fn inputs(&self, invocation: &Invocation<'_>, texts: &[PathBuf]) -> Result<Inputs> {
        let cwd = &invocation.step.cwd;
        let named = invocation::paths(invocation.options(), cwd);
        let is_open = named.iter().chain([cwd]).any(|path| self.is_outside(path));
        let mut inputs = Inputs { is_open, ..Inputs::default() };

        let mut read = BTreeSet::from_iter(invocation.programs());
        read.extend(named.into_iter().filter(|path| path.is_file()));
        read.extend(invocation.step.source.clone());
        for text in texts {
            let text = fs_err::read(text)?;
            read.extend(included_files(&text).iter().map(|name| cwd.join(OsStr::from_bytes(name))));
        }
        if texts.is_empty() {
            ensure!(self.tree.sizes.values().sum::<u64>() < MOST_UNREAD, "too large to read whole");
            read.extend(self.tree.sizes.keys().filter(|f| self.is_copied(f)).cloned());
        }
        for file in read {
            match self.origin(&file) {
                Origin::Subject => self.add_input(&mut inputs, file)?,
                origin => inputs.has_library |= origin == Origin::Library,
            }
        }
        Ok(inputs)
    }

    fn add_input(&self, inputs: &mut Inputs, file: PathBuf) -> Result<()> {
        let bytes = fs_err::read(&file)?;
        let digest = files::sha256(&bytes);
        // Only a plain relative name is sure to be looked for inside the search path.
        let asks = bytes_regex!(r#"(?-u)__has_include\w*\s*\(\s*([<"]\w([\w/-]|\.\w)*[>"])?"#);
        inputs.is_open |= self.is_outside(&file)
            || asks.captures_iter(&bytes).any(|found| found.get(1).is_none())
            || bytes_regex!(r#"(?-u)#\s*include\s*[<"]/"#).is_match(&bytes);
        inputs.embeds |=
            bytes_regex!(r#"(?-u)incbin|\.include\s*\\?"|(#\s*|has_)embed\b"#).is_match(&bytes);
        inputs.embeds |= file.with_added_extension("gch").exists();
        // Under `#pragma once`, gcc skips a file with the same contents and does not name it.
        let same_size = self.tree.sizes.iter().filter(|(_, size)| **size == bytes.len() as u64);
        for (twin, _) in same_size.filter(|(twin, _)| self.is_copied(twin)) {
            if !bytes.is_empty() && files::file_sha256(twin)? == digest {
                inputs.digests.insert(twin.clone(), digest.clone());
            }
        }
        inputs.digests.insert(file, digest);
        Ok(())
    }
}
