//! The packages of a recipe's `host` that no other toolchain stands in for.

use std::path::{Path, PathBuf};

use anyhow::Result;
use kernel_matrix_cells::{
    Axis, Version,
    feedstock::{Output, Requirement},
};
use lazy_regex::regex_is_match;

use super::cuda_parts;
use crate::{
    store::{CondaRequest, Recipe, Source, Staging, Store},
    sys::files,
};

/// Installs them with their dependencies. Gives the folder, and the names that the channel lacks.
pub(super) fn ensure(
    store: &Store,
    output: &Output,
    python: &Version,
    cuda: Option<&Version>,
) -> Result<(Option<PathBuf>, Vec<String>)> {
    let axes = [Axis::Torch, Axis::Python].map(|axis| output.requirements(axis)).concat();
    let (mut specs, mut left_out) = (Vec::new(), Vec::new());
    for requirement in output.host.iter().filter(|r| !axes.contains(r) && !is_supplied(r)) {
        match store.conda()?.has(&requirement.name)? {
            true => specs.push(requirement.to_string()),
            false => left_out.push(requirement.name.clone()),
        }
    }
    if specs.is_empty() {
        return Ok((None, left_out));
    }
    specs.push(format!("python {}.*", python.truncated(2)));
    specs.extend(cuda.map(|cuda| format!("cuda-version {}.*", cuda.truncated(2))));
    specs.sort();
    specs.dedup();
    let folder = store.ensure_since_format_2(&Recipe {
        name: format!("host-{}", files::short_digest(specs.join("\n"))),
        basis: Vec::new(),
        sources: vec![Source::Conda(CondaRequest {
            specs,
            except: Some(is_only_loaded),
            ..CondaRequest::default()
        })],
        finish: &|staging: &Staging<'_>| remove_unused(staging.root),
    })?;
    Ok((Some(folder), left_out))
}

pub(super) fn remove_unused(prefix: &Path) -> Result<()> {
    files::remove_each(prefix, &["conda-meta", "man", "share/man", "share/doc", "share/terminfo"])
}

/// Whether a path in a prefix is a part of its Python, for which the cell's own stands.
pub(super) fn is_python(name: &str) -> bool {
    !name.contains("/site-packages/")
        && regex_is_match!(
            r"^(bin/(python|pip)[\d.]*(-config)?$|(include|lib)/(lib)?python3)",
            name
        )
}

pub(super) fn takes_newest(requirement: &Requirement) -> bool {
    requirement.version.is_empty() || regex_is_match!(r"^>[^,|]*$", &requirement.version)
}

/// Whether the store's Python or CUDA has this package.
pub(super) fn is_supplied(requirement: &Requirement) -> bool {
    match &*requirement.name {
        "setuptools" | "packaging" => takes_newest(requirement),
        "pip" | "wheel" | "ninja" | "filelock" | "typing_extensions" | "typing-extensions" => true,
        "python_abi" => true,
        other => cuda_parts::is_in_store(other),
    }
}

/// Dependencies of hundreds of megabytes, which hold nothing that the store does not have or that
/// a compiler reads.
fn is_only_loaded(name: &str) -> bool {
    regex_is_match!(
        r"^(pytorch|libtorch|triton|libmagma\w*|libcu(blas|sparse|solver|fft|rand|dnn|dss)|cuda-nvrtc)$",
        name
    )
}
