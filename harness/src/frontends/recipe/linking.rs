//! What conda's tools do with a package's binaries: they set the run paths, and check what they link.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use glob::Pattern;
use kernel_matrix_cells::{
    Platform, Stage,
    results::{Diagnostic, Severity},
};

use super::{package, prefix::Prefix};
use crate::{
    cell::{Findings, Workspace},
    frontends::binaries::is_loadable,
    sys::{
        elf,
        files::{self, text},
        process::{self, HELPER_LIMIT},
        stop::Stop,
    },
    toolchain::conda_build::Step,
};

fn binaries<'a>(host: &Prefix, added: &'a [PathBuf]) -> Vec<&'a PathBuf> {
    let is_binary = |file: PathBuf| !file.is_symlink() && is_loadable(&file);
    added.iter().filter(|name| is_binary(host.root.join(name))).collect()
}

/// Drops the run paths that leave `$PREFIX`, and adds its folders `named`, or else its `lib`. All
/// become relative to the binary.
pub(super) fn relink(
    workspace: &Workspace<'_>,
    host: &Prefix,
    added: &[PathBuf],
    named: &[String],
) -> Result<()> {
    let named = if named.is_empty() { &["lib".to_owned()] } else { named };
    let patchelf = workspace.toolchain.patchelf().context("the toolchain has no patchelf")?;
    for name in binaries(host, added) {
        let file = host.root.join(name);
        let run = |arguments: &[&str]| {
            let mut command = workspace.command(&patchelf)?;
            process::run(command.args(arguments).arg(&file), HELPER_LIMIT)?.checked()
        };
        let old = run(&["--print-rpath"])?;
        let relative = |folder: &Path| {
            let path = pathdiff::diff_paths(folder, file.parent()?)?;
            Some(format!("$ORIGIN/{}", text(&path)))
        };
        let kept = |at: &str| match Path::new(at).starts_with(&host.root) {
            true => relative(at.as_ref()),
            false => at.contains("ORIGIN").then(|| at.to_owned()),
        };
        let mut new = Vec::from_iter(old.trim().split(':').filter_map(kept));
        for folder in named.iter().filter_map(|folder| relative(&host.root.join(folder))) {
            if !new.contains(&folder) {
                new.push(folder);
            }
        }
        files::set_mode(&file, 0o755)?;
        run(&["--force-rpath", "--set-rpath", &new.join(":")])?;
    }
    Ok(())
}

/// Each library that a binary needs has to be the package's own, a direct dependency's, or glibc's.
/// Each library that `host` exports has to be needed. The recipe says whether either is checked.
pub(super) fn check(
    workspace: &Workspace<'_>,
    step: &Step,
    (build, host): (&Prefix, &Prefix),
    added: &[PathBuf],
    findings: &mut Findings,
) -> Result<(), Stop> {
    let packaging = &step.output.packaging;
    let sysroot = Platform::TARGET.conda_package("sysroot");
    let is_fine = |library: &str| {
        let owners = |prefix: &Prefix| prefix.owners.get(library).cloned().unwrap_or_default();
        let Some(allowed) = &packaging.overlinking else { return true };
        added.iter().any(|file| file.ends_with(library))
            || owners(host).iter().any(|package| step.depends_on(package))
            || (owners(host).is_empty() && owners(build).contains(&sysroot))
            || allowed.iter().any(|glob| is_allowed(glob, library, host))
    };
    let (mut faults, mut linked) = (Vec::new(), BTreeSet::new());
    for name in binaries(host, added) {
        let needed = workspace.sandbox().within(|| elf::read(&host.root.join(name)))?.needed;
        linked.extend(needed.iter().filter_map(|library| host.owners.get(library)).flatten());
        for library in needed.iter().filter(|library| !is_fine(library)) {
            let whose = match host.owners.get(library).and_then(|owners| owners.first()) {
                Some(package) => format!("of {package}, which is not in `run`"),
                None => "which no package of `host` has".to_owned(),
            };
            faults.push(format!("overlinking: {} needs {library}, {whose}", name.display()));
        }
    }
    if packaging.refuses_overdepending {
        let libraries = host.owners.iter().filter(|(name, _)| name.starts_with("lib"));
        let offering = BTreeSet::from_iter(libraries.flat_map(|(_, owners)| owners));
        let unused = offering.difference(&linked).filter(|name| step.from_host.contains(**name));
        let unused = unused.filter(|name| **name != "python");
        faults.extend(unused.map(|name| format!("overdepending: no binary links {name}")));
    }
    if !faults.is_empty() {
        findings.stopped_at = Some(Stage::Link);
    }
    faults.iter().for_each(|fault| findings.diagnose(Diagnostic::new(Severity::Error, fault)));
    faults.into_iter().next().map_or(Ok(()), |fault| Err(Stop::Fail(fault)))
}

/// Recipes name such a library with its folder, as in `$RPATH/libcuda.so.1`, or without. A glob
/// for all of a folder covers only what is there. One that cannot be parsed covers nothing, as in
/// conda-build; rattler-build has refused it by now.
fn is_allowed(glob: &str, library: &str, host: &Prefix) -> bool {
    let matches = |glob: &str, text: &str| {
        Pattern::new(&glob.replace("**", "*")).is_ok_and(|glob| glob.matches(text))
    };
    let name = glob.rsplit('/').next().unwrap_or(glob);
    if !matches!(name, "*" | "**") {
        return matches(name, library);
    }
    let is_there = |files: Vec<PathBuf>| files.iter().any(|file| file.ends_with(library));
    matches(glob, &format!("$RPATH/{library}"))
        || package::matches(&host.root, glob).is_ok_and(is_there)
}
