//! What a compile read outside the toolchains, and whether all that is still the same.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
};

use anyhow::Result;
use kernel_matrix_scan::{contains, included_files, uses_folder};
use lazy_regex::bytes_regex;

use super::CompilerCommand;
use crate::{
    cell::{Origin, Workspace},
    sys::files,
};

#[derive(Default)]
pub(super) struct Inputs {
    pub(super) digests: BTreeMap<PathBuf, String>,
    /// Whether it may look for files outside the cell's folder and the toolchains.
    pub(super) is_open: bool,
    /// Whether the compiler or the assembler may read files too, which nothing lists.
    pub(super) embeds: bool,
    /// The cell's folder, if the code has a path there, so that its object suits no other cell.
    pub(super) used_folder: Option<PathBuf>,
}

impl Inputs {
    pub(super) fn of(
        workspace: &Workspace<'_>,
        command: &CompilerCommand,
        texts: &[Vec<u8>],
    ) -> Result<Self> {
        let mut inputs = Self { is_open: reaches_outside(workspace, command), ..Self::default() };
        let mut read = BTreeSet::from_iter(command.sources.clone());
        for text in texts {
            let names = included_files(text).into_iter();
            read.extend(names.map(|name| command.cwd.join(OsStr::from_bytes(&name))));
            inputs.embeds |= contains(text, b"#pragma GCC pch_preprocess");
        }
        let folder = workspace.folder.as_os_str().as_bytes();
        let is_used = texts.iter().any(|text| uses_folder(text, folder));
        inputs.used_folder = is_used.then(|| workspace.folder.clone());
        for file in read {
            let origin = workspace.origin(&file);
            if origin == Origin::Toolchain {
                continue;
            }
            let bytes = fs_err::read(&file)?;
            // Only a plain relative name is sure to be looked for inside the search path.
            let asks = bytes_regex!(r#"(?-u)__has_include\w*\s*\(\s*([<"]\w([\w/-]|\.\w)*[>"])?"#);
            inputs.is_open |= origin == Origin::Outside
                || asks.captures_iter(&bytes).any(|found| found.get(1).is_none());
            inputs.embeds |= file.with_added_extension("gch").exists()
                || bytes_regex!(r#"(?-u)incbin|\.include\s*\\?"|(#\s*|has_)embed\b"#)
                    .is_match(&bytes);
            inputs.digests.insert(file, files::sha256(&bytes));
        }
        Ok(inputs)
    }

    pub(super) fn are_unchanged(&self) -> bool {
        self.digests.iter().all(|(file, old)| files::file_sha256(file).is_ok_and(|new| new == *old))
    }
}

/// Whether a command names a path that is neither in the cell's folder nor in a toolchain.
pub(super) fn reaches_outside(workspace: &Workspace<'_>, command: &CompilerCommand) -> bool {
    let named = command.paths();
    named.iter().chain([&command.cwd]).any(|path| workspace.origin(path) == Origin::Outside)
}
