//! conda-forge's compiler packages, taken for the scripts that set a build's flags.

use std::path::{Path, PathBuf};

use anyhow::Context;
use kernel_matrix_cells::{
    Axis, Platform, Version,
    feedstock::{Output, Requirement},
};

use crate::{
    store::{CondaRequest, Recipe, Source, Staging, Store},
    sys::{files, stop::Stop},
};

/// The activation scripts of the compilers that `output` lists, and of those that they bring.
pub(super) fn scripts(
    store: &Store,
    output: &Output,
    gcc: &Version,
    cuda: Option<&Version>,
    glibc: &Version,
) -> Result<Vec<PathBuf>, Stop> {
    let is_cxx = |requirement: &&Requirement| requirement.name.contains("xx");
    let cxx = cuda.is_some() || output.requirements(Axis::Gcc).iter().any(is_cxx);
    let packages = [
        Some(("binutils", None)),
        Some(("gcc", Some(gcc))),
        cxx.then_some(("gxx", Some(gcc))),
        cuda.map(|cuda| ("cuda-nvcc", Some(cuda))),
    ];
    let (mut scripts, at_hand) = (Vec::new(), store.at_hand());
    let sysroot = Platform::TARGET.conda_package("sysroot");
    for (tool, release) in packages.into_iter().flatten() {
        let name = &Platform::TARGET.conda_package(tool);
        // Not every release of a compiler has such a package, and its neighbours' say the same.
        let builds = store.conda()?.builds(name)?;
        let nearest = builds.iter().max_by_key(|build| {
            let same_major =
                release.is_some_and(|release| release.major() == build.version.major());
            let not_newer = release.is_none_or(|release| build.version <= *release);
            let is_at_hand = at_hand.contains(&format!("{name}-{}", build.version));
            (same_major, not_newer, is_at_hand, &build.version, build.number)
        });
        let nearest = nearest.with_context(|| format!("conda-forge's index has no {name}"))?;
        if let Some(sysroot) = nearest.needs(&sysroot).filter(|need| !need.accepts(glibc)) {
            return Err(Stop::Unsupported(format!("{name} {} needs `{sysroot}`", nearest.version)));
        }
        let folder = store.ensure(&Recipe {
            name: format!("{name}-{}", nearest.version),
            basis: Vec::new(),
            sources: vec![Source::Conda(CondaRequest {
                alone: vec![nearest.spec()],
                ..CondaRequest::default()
            })],
            finish: &|staging: &Staging<'_>| {
                let others =
                    files::entries(staging.root).into_iter().filter(|(name, _)| name != "etc");
                others.map(|(_, path)| path).try_for_each(|path| files::remove(&path))
            },
        })?;
        scripts.extend(in_folder(&folder));
    }
    Ok(scripts)
}

/// The activation scripts of the packages that are installed in `root`.
pub(super) fn in_folder(root: &Path) -> Vec<PathBuf> {
    let entries = files::entries(&root.join("etc/conda/activate.d")).into_iter();
    entries.filter(|(name, _)| name.ends_with(".sh")).map(|(_, path)| path).collect()
}
