//! The import stage: every undefined symbol must be in a library that the loader would search.

use std::{
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
};

use anyhow::Result;
use kernel_matrix_cells::{
    Stage,
    results::{Diagnostic, Severity},
};

use super::Check;
use crate::{
    cell::{Findings, Outcome, Workspace},
    compile::{Builder, Record},
    frontends::Built,
    sys::{elf, failure_classifier, stop::Stop},
    toolchain::Toolchain,
};

/// `import torch` loads this one, and so all that it needs, for every later library to see.
const GLOBAL_DEPENDENCIES: &str = "libtorch_global_deps.so";

pub(crate) struct Import;

impl Check for Import {
    fn stage(&self) -> Stage {
        Stage::Import
    }

    fn applies(&self, _: &Workspace<'_>, built: &Built) -> bool {
        built.no_links.is_none()
    }

    fn run(&self, builder: &Builder<'_>, built: &Built) -> Outcome<()> {
        Outcome::of(|findings| check_symbols(builder, built, findings))
    }
}

fn check_symbols(
    builder: &Builder<'_>,
    built: &Built,
    findings: &mut Findings,
) -> Result<(), Stop> {
    let (workspace, records) = (builder.workspace, builder.records());
    let toolchain = workspace.toolchain;
    let (mut missing, mut unchecked, mut absent) = (0, BTreeSet::new(), BTreeSet::new());
    for binary in &built.binaries {
        let file = binary.file_name().unwrap_or_default().display();
        for symbol in workspace.pool.install(|| unresolved(toolchain, binary, &records))? {
            let name = demangle(&symbol);
            findings.write_log(&format!("{file}: no library defines {name}"), "");
            if toolchain.derived_torch && failure_classifier::is_rocm_torch_symbol(&name) {
                unchecked.insert(name);
            } else if may_be_in_absent_library(toolchain, built, &symbol) {
                absent.insert(name);
            } else {
                missing += 1;
                let message = format!("{file} would not load: undefined symbol {name}");
                findings.diagnose(Diagnostic::new(Severity::Error, message));
            }
        }
    }
    if !unchecked.is_empty() {
        let note =
            "symbols of libc10_hip and libtorch_hip were not checked, as neither registry has them";
        findings.partial(note);
    }
    match absent.first() {
        _ if missing > 0 => Err(Stop::Fail(format!("undefined symbols: {missing}"))),
        Some(name) => {
            Err(Stop::Error(format!("{name} is in a library that the store does not carry")))
        }
        None => Ok(()),
    }
}

fn may_be_in_absent_library(toolchain: &Toolchain, built: &Built, symbol: &str) -> bool {
    let newer_hip =
        symbol.trim_start_matches('_').starts_with("hip") && toolchain.is_assembled_rocm();
    let unbundled = built.may_lack.is_some_and(|may_lack| may_lack(symbol));
    newer_hip
        || unbundled
        || (toolchain.gpu.is_some() && failure_classifier::is_absent_cuda_symbol(symbol))
}

/// The symbols that a binary needs and would not get.
fn unresolved(
    toolchain: &Toolchain,
    binary: &Path,
    records: &[Record],
) -> Result<BTreeSet<String>> {
    let own = elf::read(binary)?;
    let mut wanted: HashSet<_> = own.imports.into_iter().collect();
    let mut folders: Vec<_> =
        records.iter().flat_map(|record| record.command.library_folders()).collect();
    folders.extend(toolchain.library_folders());

    let mut names = own.needed;
    if toolchain.torch.is_some() {
        names.push(GLOBAL_DEPENDENCIES.to_owned());
    }
    let mut queue = vec![toolchain.python()];
    let mut seen = HashSet::new();
    while !wanted.is_empty() {
        let new = names.drain(..).filter(|name| seen.insert(name.clone()));
        queue.splice(..0, new.filter_map(|name| find(&name, &folders)).collect::<Vec<_>>());
        let Some(library) = queue.pop() else { break };
        let library = elf::read(&library)?;
        for symbol in &library.exports {
            wanted.remove(symbol);
        }
        names = library.needed;
    }
    Ok(wanted.into_iter().collect())
}

/// The library of this name. Failing that, the one that a link would take for it: PyPI's PyTorch
/// may name the CUDA libraries of another major release than the cell's.
fn find(name: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    let plain = name.split_once(".so.").map(|(stem, _)| format!("{stem}.so"));
    let names = [Some(name), plain.as_deref()].into_iter().flatten();
    names
        .flat_map(|name| folders.iter().map(move |folder| folder.join(name)))
        .find(|p| elf::is_elf(p))
}

fn demangle(symbol: &str) -> String {
    let parsed = cpp_demangle::Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"));
    parsed.and_then(|parsed| parsed.demangle().ok()).unwrap_or_else(|| symbol.to_owned())
}
