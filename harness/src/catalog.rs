//! Which releases are on offer, asked of the registries and remembered for a while.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, ensure};
use kernel_matrix_cells::{Axes, Axis, Catalog, Rules, Version};
use serde::{Deserialize, Serialize};

use crate::{Store, files, store::Pip, toolchain};

/// A new upstream release is noticed within this time.
const FRESH_FOR: Duration = Duration::from_secs(6 * 3600);

#[derive(Serialize, Deserialize)]
struct Remembered {
    offered: BTreeMap<Axis, Vec<Version>>,
}

/// The releases on offer, and the versions of the toolchains that `axes` name by path.
pub fn catalog(store: &Store, axes: &Axes) -> Result<Catalog> {
    let mut local = BTreeMap::new();
    for (axis, path) in axes.paths() {
        local.insert((axis, path.to_owned()), toolchain::local_version(axis, path)?);
    }
    let mut offered = offered(store)?;
    let rules = Rules::get();
    offered.insert(Axis::Rocm, rules.hip.iter().map(|hip| hip.version.clone()).collect());
    for (axis, versions) in &mut offered {
        versions.retain(|version| rules.covers(*axis, version));
        versions.sort();
        versions.dedup();
    }
    Ok(Catalog { offered, local })
}

fn offered(store: &Store) -> Result<BTreeMap<Axis, Vec<Version>>> {
    let file = store.home.index().join("releases.json");
    let remembered = || serde_json::from_slice::<Remembered>(&std::fs::read(&file).ok()?).ok();
    let age = || file.metadata().ok()?.modified().ok()?.elapsed().ok();
    if let Some(fresh) = remembered().filter(|_| age().is_some_and(|age| age < FRESH_FOR)) {
        return Ok(fresh.offered);
    }
    store.notice("asking conda-forge and PyPI which releases they offer");
    match (ask(store), remembered()) {
        (Ok(answer), _) => {
            files::write_atomically(&file, serde_json::to_vec(&answer)?)?;
            Ok(answer.offered)
        }
        (Err(error), Some(stale)) => {
            store.notice(&format!(
                "using an older list of releases, so `latest` may lag: {error:#}"
            ));
            Ok(stale.offered)
        }
        (Err(error), None) => Err(error),
    }
}

fn ask(store: &Store) -> Result<Remembered> {
    let mut offered = BTreeMap::new();
    for (axis, package) in [
        (Axis::Cuda, "cuda-nvcc-impl"),
        (Axis::Gcc, "gxx_impl_linux-64"),
        (Axis::Python, "python"),
        (Axis::Glibc, "sysroot_linux-64"),
    ] {
        let versions = store.conda()?.versions(package)?;
        ensure!(!versions.is_empty(), "conda-forge's index has no {package}");
        offered.insert(axis, versions);
    }
    let pip = Pip::new(store)?;
    // Between them, the two Pythons have wheels of the oldest releases and of the newest.
    for (axis, project, python) in [
        (Axis::Cuda, "nvidia-cuda-nvcc", "3.11"),
        (Axis::Torch, "torch", "3.11"),
        (Axis::Torch, "torch", "3.14"),
    ] {
        offered.entry(axis).or_default().extend(pip.versions(project, python)?);
    }
    Ok(Remembered { offered })
}
