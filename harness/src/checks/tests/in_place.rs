//! Tests run among the sources, where a package's folder shadows the one that the build installed.
//! This makes those folders whole, as `pip install -e .` does.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::Result;
use lazy_regex::{regex_captures, regex_is_match};
use walkdir::WalkDir;

use crate::{
    cell::Workspace,
    frontends::Built,
    sys::files::{self, text},
};

/// Does that, and gives the folders from which to import what was built and not installed.
pub(super) fn complete(workspace: &Workspace<'_>, built: &Built) -> Result<BTreeSet<PathBuf>> {
    let sources = workspace.sources();
    let entries = WalkDir::new(&sources).sort_by_file_name().into_iter();
    let entries = entries.filter_entry(|entry| entry.file_name() != ".git").flatten();
    let all: Vec<_> = entries.map(walkdir::DirEntry::into_path).collect();

    let (binaries, mut roots) = (without_stale(workspace, &built.binaries)?, BTreeSet::new());
    for binary in &binaries {
        let is_installed = built.site.as_ref().is_some_and(|site| binary.starts_with(site));
        let Some(name) = module_name(binary) else { continue };
        let digest = files::file_sha256(binary)?;
        let mut copies = Vec::new();
        for namesake in all.iter().filter(|at| module_name(at) == Some(name) && at.is_file()) {
            if files::file_sha256(namesake)? == digest {
                copies.push(namesake);
            } else if !binaries.contains(namesake) && may_shadow(namesake, binary) {
                files::remove(namesake)?;
            }
        }
        let is_for_python = regex_is_match!(r"\.(cpython-[^/]*|abi3)\.so$", &text(binary));
        if !is_installed && !binary.starts_with(workspace.jit()) {
            // setuptools links under `build`, and then copies into the package.
            copies.retain(|copy| !regex_is_match!(r"/build/lib[^/]*/", &text(copy)));
            if copies.is_empty() && is_for_python {
                copies.push(binary);
            }
            roots.extend(copies.iter().filter_map(|copy| import_root(copy)));
        }
    }

    let Some(site) = &built.site else { return Ok(roots) };
    for package in built.packages.iter().filter(|package| site.join(package).is_dir()) {
        let installed = files::files_below(&site.join(package))?;
        let is_source = |folder: &&PathBuf| {
            folder.ends_with(package) && installed.iter().any(|file| folder.join(file).is_file())
        };
        for folder in all.iter().filter(is_source) {
            for file in installed.iter().filter(|file| !folder.join(file).exists()) {
                files::symlink(site.join(package).join(file), &folder.join(file))?;
            }
        }
    }
    Ok(roots)
}

/// Removes each prebuilt module that was installed as data, beside the new one of the same name.
fn without_stale(workspace: &Workspace<'_>, binaries: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut kept = binaries.to_vec();
    for binary in binaries.iter().filter(|binary| module_name(binary).is_some()) {
        let is_twin = |other: &PathBuf| {
            other != binary
                && (other.parent(), module_name(other)) == (binary.parent(), module_name(binary))
        };
        if kept.iter().any(is_twin) && workspace.is_prebuilt(binary)? {
            files::remove(binary)?;
            kept.retain(|other| other != binary);
        }
    }
    Ok(kept)
}

/// The name by which Python would import a library.
fn module_name(file: &Path) -> Option<&str> {
    Some(regex_captures!(r"^(\w+)(\.[\w-]+)?\.so$", file.file_name()?.to_str()?)?.1)
}

/// Whether an import of `built` could find `other`. One in another package is another module.
fn may_shadow(other: &Path, built: &Path) -> bool {
    let package = |file: &Path| Some(file.parent()?.file_name()?.to_owned());
    package(other) == package(built) || !other.with_file_name("__init__.py").exists()
}

fn import_root(module: &Path) -> Option<PathBuf> {
    let mut folders = module.ancestors().skip(1);
    folders.find(|folder| !folder.join("__init__.py").exists()).map(Path::to_owned)
}
