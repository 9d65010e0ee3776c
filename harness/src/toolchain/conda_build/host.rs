//! The packages of a recipe's `host` that no other toolchain stands in for.

use std::path::PathBuf;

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
    let folder = store.ensure(&Recipe {
        name: format!("host-{}", files::short_digest(specs.join("\n"))),
        basis: Vec::new(),
        sources: vec![Source::Conda(CondaRequest {
            specs,
            except: Some(is_only_loaded),
            ..CondaRequest::default()
        })],
        finish: &|staging: &Staging<'_>| {
            files::remove_each(
                staging.root,
                &["conda-meta", "man", "share/man", "share/doc", "share/terminfo"],
            )
        },
    })?;
    Ok((Some(folder), left_out))
}

/// Whether the store's Python or CUDA, or the capture of a build, does this package's job.
fn is_supplied(requirement: &Requirement) -> bool {
    let takes_newest =
        requirement.version.is_empty() || regex_is_match!(r"^>[^,|]*$", &requirement.version);
    match &*requirement.name {
        "setuptools" | "packaging" => takes_newest,
        "pip" | "wheel" | "ninja" | "filelock" | "typing_extensions" | "typing-extensions" => true,
        "python-build" | "python-installer" | "python_abi" | "pytest-runner" | "uv" => true,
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

/// The packages of `build` that a script would have to find on this machine, if it runs them.
pub(super) fn unused_build_tools(output: &Output) -> Vec<&str> {
    let compilers =
        [Axis::Cuda, Axis::Gcc, Axis::Glibc].map(|axis| output.requirements(axis)).concat();
    let everywhere = ["sed", "grep", "gawk", "coreutils", "findutils", "tar", "python", "libgomp"];
    let others = output.build.iter().filter(|r| !compilers.contains(r) && !is_supplied(r));
    others.map(|r| &*r.name).filter(|name| !everywhere.contains(name)).collect()
}
