//! The import stage: every undefined symbol must be in a library that the loader would search.

use std::{
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
};

use anyhow::Result;
use kernel_matrix_reports::{Diagnostic, Severity};

use super::{
    Job, Stop, gaps,
    plan::{Plan, Step},
};
use crate::elf;

/// `import torch` loads this one, and so all that it needs, for every later library to see.
const GLOBAL_DEPENDENCIES: &str = "libtorch_global_deps.so";

impl Job<'_> {
    pub(super) fn import(&mut self, plan: &Plan) -> Result<(), Stop> {
        let (mut missing, mut unchecked, mut absent) = (0, BTreeSet::new(), BTreeSet::new());
        for artifact in &plan.artifacts {
            let Some(link) = artifact.steps.last() else { continue };
            for symbol in self.shared.pool.install(|| self.unresolved(link, artifact.standalone))? {
                let name = demangle(&symbol);
                self.write_log(&format!("{}: no library defines {name}", artifact.name), "");
                if self.toolchain.derived_torch && gaps::is_rocm_torch_symbol(&name) {
                    unchecked.insert(name);
                } else if self.may_be_in_absent_library(&symbol) {
                    absent.insert(name);
                } else {
                    missing += 1;
                    let message =
                        format!("{} would not load: undefined symbol {name}", artifact.name);
                    self.diagnose(Diagnostic::new(Severity::Error, message));
                }
            }
        }
        if !unchecked.is_empty() {
            let note = "symbols of libc10_hip and libtorch_hip were not checked, as neither registry has them";
            self.partial(Some(note.to_owned()));
        }
        match absent.first() {
            _ if missing > 0 => Err(Stop::Fail(format!("undefined symbols: {missing}"))),
            Some(name) => {
                Err(Stop::Error(format!("{name} is in a library that the store does not carry")))
            }
            None => Ok(()),
        }
    }

    fn may_be_in_absent_library(&self, symbol: &str) -> bool {
        let newer_hip = symbol.trim_start_matches('_').starts_with("hip") && self.assembled_rocm();
        let unbundled = self.toolchain.packaged.as_ref().is_some_and(|packaged| {
            let of_torch = self.toolchain.torch.is_some() && gaps::is_unbundled_symbol(symbol);
            of_torch || !packaged.left_out.is_empty()
        });
        newer_hip
            || unbundled
            || (self.toolchain.gpu.is_some() && gaps::is_absent_cuda_symbol(symbol))
    }

    /// The symbols that the output of `link` needs and would not get.
    fn unresolved(&self, link: &Step, standalone: bool) -> Result<BTreeSet<String>> {
        let own = elf::read(&link.output)?;
        let mut wanted: HashSet<_> = own.imports.into_iter().collect();
        let mut folders = search_path(link);
        folders.extend(self.toolchain.library_folders());

        let mut names = own.needed;
        if self.toolchain.torch.is_some() && !standalone {
            names.push(GLOBAL_DEPENDENCIES.to_owned());
        }
        let mut queue = Vec::from_iter((!standalone).then(|| self.toolchain.python()));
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
}

/// The folders that a link command names with `-L`, and those of the libraries it names by path.
fn search_path(link: &Step) -> Vec<PathBuf> {
    let words = link.words();
    let mut folders = Vec::new();
    for (word, next) in words.iter().zip(words.iter().skip(1).map(Some).chain([None])) {
        folders.extend(match word.strip_prefix("-L") {
            Some("") => next.map(PathBuf::from),
            Some(folder) => Some(folder.into()),
            None if word.contains(".so") => Path::new(word).parent().map(Path::to_owned),
            None => None,
        });
    }
    folders.into_iter().map(|folder| link.cwd.join(folder)).collect()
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
