//! Python, with what every `setup.py` may count on.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use kernel_matrix_cells::{Rules, Version};

use super::drop_all;
use crate::{
    Store, files,
    process::{self, HELPER_LIMIT},
    store::{CondaRequest, Recipe, Source, Staging, unpack_wheel},
};

/// `setuptools` is the newest that `torch` can use: 2.1 imports what setuptools 70 removed.
pub(super) fn ensure(store: &Store, version: &Version, torch: Option<&Version>) -> Result<PathBuf> {
    let old = torch.is_some_and(|torch| torch.truncated(2).to_string() == "2.1");
    let (suffix, setuptools) =
        if old { ("-setuptools-69", "setuptools 69.*") } else { ("", "setuptools") };
    let python = format!("python =={version}");
    let mut specs = vec![python.as_str(), setuptools, "pip", "wheel", "ninja"];
    specs.extend(["packaging", "typing_extensions", "filelock"]);
    let site = format!("lib/python{}/site-packages", version.truncated(2));
    store.ensure(&Recipe {
        name: format!("python-{version}{suffix}"),
        basis: Vec::new(),
        sources: vec![Source::Conda(CondaRequest::of(specs))],
        finish: &|staging: &Staging<'_>| {
            drop_all(staging.root, &["conda-meta", "man", "share"])?;
            // Builds may not write here, so without this each would compile setuptools again.
            let mut compile = Command::new(executable(staging.root));
            compile
                .args(["-I", "-m", "compileall", "-q", "-x", "/tests/"])
                .arg(staging.root.join(&site));
            process::run(&mut compile, HELPER_LIMIT)?.checked().map(drop)
        },
    })
}

pub(super) fn executable(root: &Path) -> PathBuf {
    root.join("bin/python")
}

/// The interpreter that runs pip and the harness's own scripts.
pub(crate) fn for_tools(store: &Store) -> Result<PathBuf> {
    let series = Rules::get().default_python(None);
    let versions = store.conda()?.versions("python")?;
    let newest = versions.iter().filter(|version| version.is_in(series)).max();
    let newest = newest.with_context(|| format!("conda-forge has no Python {series}"))?;
    Ok(executable(&ensure(store, newest, None)?))
}

/// A folder for `PYTHONPATH` with a subject's build requirements.
pub(super) fn requirements(store: &Store, python: &Version, wanted: &[String]) -> Result<PathBuf> {
    let series = python.truncated(2);
    store.ensure(&Recipe {
        name: format!("requires-{}-python-{series}", files::short_digest(wanted.join("\n"))),
        basis: Vec::new(),
        sources: vec![Source::Wheels {
            requirements: wanted.to_vec(),
            python: series,
            dependencies: true,
        }],
        finish: &|staging: &Staging<'_>| {
            for wheel in staging.wheels {
                unpack_wheel(wheel, staging.root, installed_path)?;
            }
            Ok(())
        },
    })
}

/// Where a wheel's file goes. A real PyTorch must not come in as another package's dependency.
fn installed_path(name: &str) -> Option<&str> {
    let (top, rest) = name.split_once('/').unwrap_or((name, ""));
    match rest.split_once('/') {
        _ if top == "torch" || top.starts_with("torch-") => None,
        Some(("purelib" | "platlib", path)) if top.ends_with(".data") => Some(path),
        _ => Some(name),
    }
}
