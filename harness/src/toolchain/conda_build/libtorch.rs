//! conda-forge's PyTorch, with all that it needs to be imported but NVIDIA's libraries.

use std::{cmp::Reverse, path::PathBuf};

use anyhow::Result;
use kernel_matrix_cells::{Version, feedstock::Requirement};
use lazy_regex::regex_is_match;
use walkdir::WalkDir;

use super::{activation, host};
use crate::{
    store::{CondaBuild, CondaRequest, Recipe, Source, Staging, Store, python},
    sys::{elf, files},
    toolchain::{Toolchain, Torch, torch},
};

/// The variable in which a CUDA build of libtorch names its own architectures.
pub(super) const ARCHITECTURES: &str = "CF_TORCH_CUDA_ARCH_LIST";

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

/// The builds of a release that go with `cuda`, or with none.
pub(super) fn builds(
    store: &Store,
    version: &Version,
    cuda: Option<&Version>,
) -> Result<Vec<CondaBuild>> {
    let fits = |build: &CondaBuild| match cuda {
        Some(cuda) => build.needs("cuda-version").is_some_and(|need| need.accepts(cuda)),
        None => flavour(build) == "cpu",
    };
    let mut builds = store.conda()?.builds("libtorch")?;
    builds.retain(|build| build.version == *version && fits(build));
    Ok(builds)
}

/// `cpu`, or such as `cuda129`.
fn flavour(build: &CondaBuild) -> &str {
    build.build.split('_').next().unwrap_or_default()
}

/// The libraries, and the Python package that was built with them.
struct Pair<'a> {
    libtorch: &'a CondaBuild,
    pytorch: &'a CondaBuild,
    python: &'a Version,
}

pub(super) struct Installed {
    pub(super) torch: Torch,
    pub(super) prefix: PathBuf,
    pub(super) activation: Vec<PathBuf>,
    /// The two packages, for a note.
    pub(super) packages: String,
}

/// The best of these builds of libtorch whose Python package and dependencies the channel has.
pub(super) fn ensure(
    store: &Store,
    builds: &[CondaBuild],
    python: &Version,
) -> Result<Option<Installed>> {
    let (packages, tag) = (store.conda()?.builds("pytorch")?, python::tag(python));
    let mut pairs = Vec::new();
    for libtorch in builds {
        let goes_with = |pytorch: &&CondaBuild| {
            (&pytorch.version, flavour(pytorch), pytorch.number)
                == (&libtorch.version, flavour(libtorch), libtorch.number)
                && pytorch.needs("python_abi").is_some_and(|abi| abi.build.ends_with(&tag))
        };
        let fitting = packages.iter().filter(goes_with);
        pairs.extend(fitting.map(|pytorch| Pair { libtorch, pytorch, python }));
    }
    let (at_hand, pins) = (store.at_hand(), store.format_1_pins(|n| n.starts_with("libtorch-")));
    pairs.sort_by_key(|pair @ Pair { libtorch, .. }| {
        let is_pinned = pins.iter().any(|pin| pin.build == libtorch.build);
        // MKL would double its size, and makes no difference to an extension.
        let is_small = libtorch.build.contains("generic");
        let is_kept_to = is_pinned || at_hand.contains(&pair.name());
        Reverse((is_kept_to, flavour(libtorch).to_owned(), is_small, libtorch.number))
    });
    for pair in pairs {
        let name = pair.name();
        let is_known = store.lock().toolchains.contains_key(&name)
            || store.usable().any(|have| have.name == name);
        if is_known || store.conda()?.can_solve(&pair.request())? {
            return pair.ensure(store).map(Some);
        }
    }
    Ok(None)
}

impl Pair<'_> {
    fn name(&self) -> String {
        let (version, tag) = (&self.libtorch.version, python::tag(self.python));
        format!("pytorch-{version}-{}-{tag}", flavour(self.libtorch))
    }

    fn request(&self) -> CondaRequest {
        let is_wanted = |spec: &&String| {
            !regex_is_match!(
                r"^(__|(lib)?(cu([^r]|rand)|nccl|nv|magma)|libtorch|triton|sysroot)",
                spec
            )
        };
        let needs = self.libtorch.depends.iter().chain(&self.pytorch.depends);
        let mut specs: Vec<_> = needs.filter(is_wanted).cloned().collect();
        specs.push("numpy".to_owned());
        let alone = vec![self.libtorch.spec(), self.pytorch.spec()];
        CondaRequest { specs, alone, ..CondaRequest::default() }
    }

    fn ensure(&self, store: &Store) -> Result<Installed> {
        let prefix = store.ensure_since_format_2(&Recipe {
            name: self.name(),
            basis: Vec::new(),
            sources: vec![Source::Conda(self.request())],
            finish: &finish,
        })?;
        // The cache or the lock may hold an earlier build than the one that is now the newest.
        let used = store.usable().filter(|have| have.folder == prefix).flat_map(|it| it.packages);
        let used = used.filter(|package| package.name.ends_with("torch"));
        let used: Vec<_> = used.map(|p| format!("{} {} {}", p.name, p.version, p.build)).collect();
        let mut activation = activation::in_folder(&prefix);
        activation.retain(|script| regex_is_match!(r"torch[^/]*$", &files::text(script)));
        Ok(Installed {
            torch: Torch::open(&prefix)?,
            packages: used.join(" and "),
            activation,
            prefix,
        })
    }
}

fn finish(staging: &Staging<'_>) -> Result<()> {
    host::remove_unused(staging.root)?;
    for entry in WalkDir::new(staging.root).contents_first(true).into_iter().collect::<Vec<_>>() {
        let entry = entry?;
        let name = files::text(entry.path().strip_prefix(staging.root)?);
        // The cell has a Python and its tools already, and conda's bytecode is out of date.
        let is_unused = regex_is_match!(
            r"/__pycache__$|/site-packages/(torch/test|(pip|setuptools|wheel)(-[^/]*)?|pkg_resources|_distutils_hack|distutils-precedence\.pth)$|^lib/[^/]*\.a$",
            &name
        );
        if is_unused || (host::is_python(&name) && !entry.file_type().is_dir()) {
            files::remove(entry.path())?;
        } else if regex_is_match!(r"(^|/)lib(torch|c10)\w*\.so$", &name) && !entry.path_is_symlink()
        {
            elf::hollow(entry.path())?;
        }
    }
    Ok(())
}

/// See [`torch::compile_bytecode`].
pub(super) fn compile_bytecode(
    store: &Store,
    toolchain: &Toolchain,
    prefix: PathBuf,
) -> Result<()> {
    let Some(torch) = &toolchain.torch else { return Ok(()) };
    let package = files::text(&torch.root.join("utils/hipify"));
    store.write_bytecode(&[prefix], &[&package], || {
        torch::import_build_modules(toolchain, torch, &[torch.site_packages()])
    })
}
