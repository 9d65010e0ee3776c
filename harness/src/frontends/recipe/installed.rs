//! What a recipe's script has added to `$PREFIX`, and conda's tools would package.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use anyhow::Result;
use walkdir::WalkDir;

use crate::{
    cell::Findings,
    compile::Builder,
    frontends::{Built, binaries, pip},
    toolchain::conda_build::Prefixes,
};

/// The files in a prefix, less the links. A script may replace a link with a library of its own.
pub(super) fn files_in(prefix: &Path) -> HashSet<PathBuf> {
    let entries = WalkDir::new(prefix).into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
}

pub(super) fn since(
    before: &HashSet<PathBuf>,
    builder: &Builder<'_>,
    prefixes: &Prefixes,
    findings: &mut Findings,
) -> Result<Built> {
    let mut added = files_in(&prefixes.host);
    added.retain(|file| !before.contains(file));
    let mut built = pip::installed(builder.workspace, &prefixes.site)?;
    built.packages.retain(|name| {
        let (package, module) =
            (prefixes.site.join(name), prefixes.site.join(format!("{name}.py")));
        added.iter().any(|file| {
            *file == module
                || (file.starts_with(&package) && file.extension().is_none_or(|end| end != "pyc"))
        })
    });
    // Those that were there before are links into the store.
    built.binaries = binaries::below(&prefixes.host);
    if !built.binaries.is_empty() {
        return Ok(built);
    }

    built.binaries = binaries::linked(builder, &[]);
    if built.binaries.is_empty() {
        built.no_links = Some("the script left no shared library or program, so none was loaded");
    } else {
        built.has_free_names = true;
        findings
            .partial("the script installed nothing that it linked, so that was loaded in place");
    }
    Ok(built)
}
