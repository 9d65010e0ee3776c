//! conda-forge's PyTorch, trimmed to the layout that the store gives PyPI's.

use std::path::PathBuf;

use anyhow::{Context, Result};
use fs_err as fs;
use kernel_matrix_cells::{Rules, Version, feedstock::Requirement};
use lazy_regex::regex_is_match;

use super::activation;
use crate::{
    store::{CondaBuild, CondaRequest, Recipe, Source, Staging, Store},
    sys::files,
    toolchain::{Torch, torch},
};

/// The variable in which a CUDA build of libtorch names its own architectures.
pub(super) const ARCHITECTURES: &str = "CF_TORCH_CUDA_ARCH_LIST";
/// What PyTorch's headers include, and a wheel carries with it.
const HEADER_PACKAGES: [&str; 3] = ["pybind11", "pybind11-abi", "fmt"];
const HEADER_FOLDERS: [&str; 7] =
    ["ATen", "c10", "caffe2", "tensorpipe", "torch", "pybind11", "fmt"];

/// What the builds of libtorch 2.10 put in [`ARCHITECTURES`].
pub(super) fn usual_architectures(cuda: &Version) -> &'static str {
    match cuda.major() {
        ..=12 => "5.0;6.0;7.0;7.5;8.0;8.6;9.0;10.0;12.0+PTX",
        _ => "7.5;8.0;8.6;9.0;10.0;11.0;12.0+PTX",
    }
}

pub(super) fn asks_for_cpu(requirement: &Requirement) -> bool {
    requirement.name == "pytorch-cpu" || requirement.build.contains("cpu")
}

/// The libraries and headers, and the Python package that has the build tools.
pub(super) struct Offer {
    libtorch: CondaBuild,
    pytorch: CondaBuild,
}

pub(super) struct Installed {
    pub(super) torch: Torch,
    pub(super) activation: Vec<PathBuf>,
    /// The two packages, for a note.
    pub(super) packages: String,
}

/// The newest build of a release that goes with `cuda`, or with none.
pub(super) fn find(
    store: &Store,
    version: &Version,
    cuda: Option<&Version>,
) -> Result<Option<Offer>> {
    let of_release = |name| -> Result<Vec<CondaBuild>> {
        Ok(store
            .conda()?
            .builds(name)?
            .into_iter()
            .filter(|build| build.version == *version)
            .collect())
    };
    let fits = |build: &CondaBuild| match cuda {
        Some(cuda) => build.needs("cuda-version").is_some_and(|need| need.accepts(cuda)),
        None => flavour(build) == "cpu",
    };
    let rank = |build: &CondaBuild| (flavour(build).to_owned(), build.number);
    let Some(libtorch) = of_release("libtorch")?.into_iter().filter(fits).max_by_key(rank) else {
        return Ok(None);
    };
    // Its builds for each Python have the same build tools and symbols, so any one serves.
    let pytorch = of_release("pytorch")?.into_iter().max_by_key(|build| {
        let same_kind = (flavour(build) == "cpu") == cuda.is_none();
        (
            same_kind,
            flavour(build) == flavour(&libtorch),
            build.number == libtorch.number,
            build.number,
        )
    });
    Ok(pytorch.map(|pytorch| Offer { libtorch, pytorch }))
}

/// `cpu`, or such as `cuda129`.
fn flavour(build: &CondaBuild) -> &str {
    build.build.split('_').next().unwrap_or_default()
}

impl Offer {
    pub(super) fn ensure(&self, store: &Store) -> Result<Installed> {
        let name = format!("libtorch-{}-{}", self.libtorch.version, flavour(&self.libtorch));
        let headers = HEADER_PACKAGES.iter().filter_map(|name| self.pytorch.needs(name));
        let mut specs: Vec<_> = headers.map(|need| need.to_string()).collect();
        if !specs.is_empty() {
            specs.push(format!("python {}.*", Rules::get().default_python(None)));
        }
        let alone = vec![self.libtorch.spec(), self.pytorch.spec()];
        let folder = store.ensure(&Recipe {
            name: name.clone(),
            basis: Vec::new(),
            sources: vec![Source::Conda(CondaRequest { specs, alone, ..CondaRequest::default() })],
            finish: &finish,
        })?;
        // The cache or the lock may hold an earlier build than the one that is now the newest.
        let used = store.lock().toolchains.remove(&name).unwrap_or_default();
        let used = used.iter().filter(|package| package.name.ends_with("torch"));
        let used: Vec<_> = used.map(|p| format!("{} {} {}", p.name, p.version, p.build)).collect();
        Ok(Installed {
            torch: Torch::open(&folder)?,
            activation: activation::in_folder(&folder),
            packages: used.join(" and "),
        })
    }
}

fn finish(staging: &Staging<'_>) -> Result<()> {
    let (prefix, kept) = (staging.scratch.join("prefix"), staging.root.join("torch"));
    fs::rename(staging.root, &prefix)?;
    let mut packages = files::entries(&prefix.join("lib"))
        .into_iter()
        .map(|(_, python)| python.join("site-packages"));
    let site =
        packages.find(|site| site.join("torch").is_dir()).context("it has no torch package")?;
    let take = |from: PathBuf, to: PathBuf| -> Result<()> {
        fs::create_dir_all(to.parent().unwrap_or(&to))?;
        Ok(fs::rename(from, to)?)
    };

    for file in files::files_below(&site.join("torch"))? {
        let (name, path) = (format!("torch/{}", file.display()), site.join("torch").join(&file));
        if torch::is_kept(&name) && !path.is_symlink() {
            take(path, kept.join(file))?;
        }
    }
    for name in HEADER_FOLDERS {
        let folder = prefix.join("include").join(name);
        if folder.is_dir() {
            files::link_missing(&folder, &kept.join("include").join(name))?;
        }
    }
    for (name, path) in files::entries(&prefix.join("lib")) {
        if regex_is_match!(r"^lib(torch|c10|caffe2|shm)\w*\.so$", &name) && !path.is_symlink() {
            take(path, kept.join("lib").join(name))?;
        }
    }
    for script in activation::in_folder(&prefix) {
        if script.file_name().is_some_and(|name| name.to_string_lossy().contains("torch")) {
            take(script.clone(), staging.root.join(script.strip_prefix(&prefix)?))?;
        }
    }
    torch::strip_libraries(&kept)
}
