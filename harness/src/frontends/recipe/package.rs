//! The files of a package.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow};
use fs_err as fs;
use globset::{Glob, GlobSet, GlobSetBuilder};
use kernel_matrix_cells::feedstock::{Packaging, PrefixDetection, RecipeTest};
use lazy_regex::{regex_captures, regex_is_match};
use walkdir::WalkDir;

use super::relocation::Relocation;
use crate::{
    cell::Workspace,
    store::write_entry_point,
    sys::files,
    toolchain::conda_build::{CondaBuildEnv, Step},
};

/// The files that one step has made, kept apart from any prefix.
pub(super) struct Staged {
    pub(super) name: String,
    pub(super) is_package: bool,
    /// Whether it is only a part of what its script and those before it have linked.
    pub(super) is_selection: bool,
    suits_any_python: bool,
    prefix_detection: PrefixDetection,
    /// Relative to a prefix.
    pub(super) files: Vec<PathBuf>,
    folder: PathBuf,
    built_in: PathBuf,
}

impl Staged {
    pub(super) fn keep(
        workspace: &Workspace<'_>,
        step: &Step,
        number: usize,
        prefix: &Path,
        files: Vec<PathBuf>,
    ) -> Result<Self> {
        let folder = workspace.folder.join(format!("packages/{number}"));
        workspace.sandbox().within(|| copy_each(&files, prefix, &folder))?;
        let is_selection = number > 0 || !step.output.packaging.files.is_empty();
        let (name, is_package) = (step.output.name.clone(), step.is_package);
        let suits_any_python = step.output.packaging.suits_any_python;
        let prefix_detection = step.output.packaging.prefix_detection.clone();
        Ok(Self {
            name,
            is_package,
            is_selection,
            suits_any_python,
            prefix_detection,
            files,
            folder,
            built_in: prefix.to_owned(),
        })
    }

    /// `site` is the prefix's `site-packages`, if it has a Python.
    pub(super) fn install(
        &self,
        workspace: &Workspace<'_>,
        prefix: &Path,
        site: Option<&Path>,
    ) -> Result<()> {
        let site = site.filter(|_| self.suits_any_python);
        let relocation =
            Relocation::new(&self.built_in, prefix, &self.prefix_detection, &self.files)?;
        let install = |name: &PathBuf| {
            let text = files::text(name);
            let module = regex_captures!(r"^lib/python[^/]*/site-packages/(.*)", &text);
            let moved = site.zip(module).map(|(site, (_, module))| site.join(module));
            relocation.copy(
                name,
                &self.folder.join(name),
                &moved.unwrap_or_else(|| prefix.join(name)),
            )
        };
        workspace.sandbox().within(|| self.files.iter().try_for_each(install))
    }
}

pub(super) fn copy_each(names: &[PathBuf], from: &Path, to: &Path) -> Result<()> {
    names.iter().try_for_each(|name| copy(&from.join(name), &to.join(name)))
}

fn copy(source: &Path, target: &Path) -> Result<()> {
    files::remove(target)?;
    fs::create_dir_all(target.parent().unwrap_or(target))?;
    match source.read_link() {
        Ok(link) => files::symlink(link, target),
        Err(_) => Ok(fs::copy(source, target).map(drop)?),
    }
}

/// Each of `globs` also stands for all that is below a folder of that name.
pub(super) fn glob_set<S: AsRef<str>>(globs: &[S]) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for glob in globs {
        let glob = glob.as_ref().trim_start_matches("./").trim_end_matches('/');
        set.add(Glob::new(glob)?).add(Glob::new(&format!("{glob}/**"))?);
    }
    Ok(set.build()?)
}

/// Those of the new files that the recipe has its package take.
pub(super) fn chosen(mut added: Vec<PathBuf>, packaging: &Packaging) -> Result<Vec<PathBuf>> {
    let (named, excluded) = (glob_set(&packaging.files)?, glob_set(&packaging.excluded_files)?);
    added.retain(|file| !regex_is_match!(r"\.(la|pyo)$|^share/info/dir$", &files::text(file)));
    added.retain(|file| (named.is_empty() || named.is_match(file)) && !excluded.is_match(file));
    Ok(added)
}

/// Takes the files that the package always includes out of those that `prefix` had `before`. They
/// become copies, as the script or the packaging may change them, and the store's must stay.
pub(super) fn release_included(
    before: &mut HashSet<PathBuf>,
    prefix: &Path,
    packaging: &Packaging,
) -> Result<()> {
    let included = glob_set(&packaging.always_included_files)?;
    for name in before.extract_if(|name| included.is_match(name)) {
        let (file, twin) = (prefix.join(name), prefix.with_extension("copy"));
        copy(&file, &twin)?;
        fs::rename(twin, file)?;
    }
    Ok(())
}

/// Writes the recipe's entry points over any that pip wrote, and gives their files.
pub(super) fn entry_points(step: &Step, prefix: &Path) -> Result<Vec<PathBuf>> {
    let Some(python) = step.host.package("python") else { return Ok(Vec::new()) };
    let write = |text: &String| {
        let entry_point = text.parse().map_err(|why| anyhow!("the entry point `{text}`: {why}"))?;
        write_entry_point(prefix, &entry_point, &python.as_python()?)
    };
    step.output.packaging.entry_points.iter().map(write).collect()
}

/// The files that `glob` names below `folder`, relative to that.
pub(super) fn matches(folder: &Path, glob: &str) -> Result<Vec<PathBuf>> {
    let (set, mut found) = (glob_set(&[glob])?, Vec::new());
    for entry in WalkDir::new(folder).into_iter().flatten() {
        let name = entry.path().strip_prefix(folder)?;
        if !entry.file_type().is_dir() && (glob == "." || set.is_match(name)) {
            found.push(name.to_owned());
        }
    }
    Ok(found)
}

/// The package of the output that is checked, with the recipe's others that it needs.
pub(crate) struct Package {
    pub(super) conda: CondaBuildEnv,
    pub(super) staged: Vec<Staged>,
}

impl Package {
    pub(crate) fn tests(&self) -> &[RecipeTest] {
        &self.conda.last().output.packaging.tests
    }

    pub(crate) fn has(&self, glob: &str) -> Result<bool> {
        let set = glob_set(&[glob])?;
        Ok(self.staged.last().is_some_and(|own| own.files.iter().any(|file| set.is_match(file))))
    }

    /// The first of its files that none of `globs` names.
    pub(crate) fn unnamed_file(&self, globs: &[String]) -> Result<Option<&PathBuf>> {
        let set = glob_set(globs)?;
        Ok(self.staged.last().and_then(|own| own.files.iter().find(|file| !set.is_match(file))))
    }
}
