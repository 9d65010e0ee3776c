//! The Python packages that a subject's build needs.

use std::path::PathBuf;

use anyhow::Result;
use kernel_matrix_cells::Version;

use crate::{
    store::{Recipe, Source, Staging, Store, unpack_wheel},
    sys::files,
};

/// A folder for `PYTHONPATH` with a subject's build requirements.
pub(super) fn ensure(store: &Store, python: &Version, wanted: &[String]) -> Result<PathBuf> {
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
