//! What conda's tools change in a package's links and text files after its script.

use std::path::{Path, PathBuf};

use anyhow::Result;
use fs_err as fs;
use kernel_matrix_cells::feedstock::Edit;
use lazy_regex::Regex;

use super::{package::glob_set, script::Script};
use crate::sys::files;

pub(super) fn run(script: &Script<'_>, added: &[PathBuf]) -> Result<()> {
    let prefix = &script.host.root;
    for file in added.iter().map(|name| prefix.join(name)) {
        let target = file.read_link().ok().filter(|target| target.starts_with(prefix));
        if let Some(relative) = target.and_then(|at| pathdiff::diff_paths(at, file.parent()?)) {
            files::symlink(relative, &file)?;
        }
    }
    for edit in &script.output.packaging.edits {
        let (named, pattern) = (glob_set(&edit.files)?, Regex::new(&edit.pattern)?);
        let is_named = |name: &&PathBuf| named.is_match(Path::new(Edit::ROOT).join(name));
        for file in added.iter().filter(is_named).map(|name| prefix.join(name)) {
            if !file.is_symlink()
                && let Ok(text) = String::from_utf8(fs::read(&file)?)
                && pattern.is_match(&text)
            {
                let edited = pattern.replace_all(&text, script.expand(&edit.replacement));
                files::create_like(&file, edited.as_bytes(), &file)?;
            }
        }
    }
    Ok(())
}
