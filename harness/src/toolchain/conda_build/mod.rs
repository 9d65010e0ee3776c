//! The toolchain of a conda-forge build: the store's compilers, with what the recipe lists around them.

mod activation;
pub(crate) mod cuda_parts;
mod host;
mod libtorch;
mod prefixes;

use std::path::PathBuf;

use anyhow::Result;
use kernel_matrix_cells::{Axis, Cell, Toolkit, Version, feedstock::Output};

pub(crate) use self::prefixes::Prefixes;
use super::{Gpu, Needs, Toolchain, Torch, cuda, unsupported_reason};
use crate::{store::Store, sys::stop::Stop};

/// What a toolchain has beyond its compilers when it builds a recipe.
pub(crate) struct CondaBuildEnv {
    pub(crate) output: Output,
    pub(crate) recipe_folder: PathBuf,
    /// The scripts of the compiler packages and of libtorch, in the order in which to source them.
    pub(crate) activation: Vec<PathBuf>,
    /// What PyPI's PyTorch needs to behave as conda-forge's does.
    pub(crate) variables: Vec<(&'static str, String)>,
    /// The packages of `host` that are not there.
    pub(crate) left_out: Vec<String>,
    /// The folder of the other packages of `host`.
    host: Option<PathBuf>,
    torch_is_from_pypi: bool,
}

/// The gcc of a cell. Only nvcc limits it here: conda-forge corrects PyTorch's own table.
pub(crate) fn choose_gcc(store: &Store, cell: &Cell) -> Result<Result<Version, String>> {
    let limit = |gpu: Gpu| cuda::gcc_limit(&gpu.root, &gpu.version);
    let gpu = cell.toolkit.release().map(|(axis, release)| Gpu::ensure(store, axis, release));
    let limit = gpu.transpose()?.map(limit).transpose()?;
    Ok(cell.gcc.choose(limit.as_slice()))
}

impl CondaBuildEnv {
    /// Fetches what `output` needs on `cell`, with the gcc that [`choose_gcc`] gave.
    pub(crate) fn provision(
        store: &Store,
        cell: &Cell,
        gcc_version: Version,
        output: Output,
        recipe_folder: PathBuf,
        requires: &[String],
    ) -> Result<(Self, Toolchain), Stop> {
        let gpu = cell.toolkit.release().map(|(axis, release)| Gpu::ensure(store, axis, release));
        // What a recipe's build lacks is judged by its requirements, and not as a gap of the store.
        let gpu = gpu.transpose()?.map(|gpu| Gpu { from_store: false, ..gpu });
        let cuda = gpu.as_ref().map(|gpu| &gpu.version);
        let mut notes = Vec::new();
        let mut conda = Self {
            activation: activation::scripts(store, &output, &gcc_version, cuda, &cell.glibc)?,
            output,
            recipe_folder,
            variables: Vec::new(),
            left_out: Vec::new(),
            host: None,
            torch_is_from_pypi: false,
        };
        let torch = match &cell.torch {
            Some(release) => {
                Some(conda.torch(store, cell, &release.version, &gcc_version, &mut notes)?)
            }
            None => None,
        };
        (conda.host, conda.left_out) = host::ensure(store, &conda.output, &cell.python, cuda)?;
        if !conda.left_out.is_empty() {
            let names = conda.left_out.join(", ");
            notes.push(format!("left out of `host`, as conda-forge has no such package: {names}"));
        }
        let unused = host::unused_build_tools(&conda.output);
        if !unused.is_empty() {
            notes.push(format!("listed in `build`, and not installed: {}", unused.join(", ")));
        }
        let needs = Needs { requires: requires.to_vec(), ..Needs::default() };
        let toolchain = Toolchain::around(store, cell, gcc_version, torch, gpu, &needs)?;
        let extra_paths = conda.activation.iter().chain(&conda.host).cloned().collect();
        Ok((conda, Toolchain { notes, extra_paths, ..toolchain }))
    }

    /// conda-forge's own PyTorch where the channel has that build, and otherwise PyPI's.
    fn torch(
        &mut self,
        store: &Store,
        cell: &Cell,
        version: &Version,
        gcc: &Version,
        notes: &mut Vec<String>,
    ) -> Result<Torch, Stop> {
        let cuda = cell.toolkit.release().map(|(_, release)| &release.version);
        let built_for = cuda.filter(|_| {
            !self.output.requirements(Axis::Torch).iter().any(|r| libtorch::asks_for_cpu(r))
        });
        let offer = libtorch::find(store, version, built_for)?;
        // conda-forge may pair a release with a CUDA that upstream does not.
        let toolkit = if offer.is_some() { Toolkit::None } else { cell.toolkit.clone() };
        if let Some(reason) = unsupported_reason(&Cell { toolkit, ..cell.clone() }) {
            return Err(Stop::Unsupported(reason));
        }
        if let Some(offer) = offer {
            let installed = offer.ensure(store)?;
            notes.push(format!("PyTorch is conda-forge's own: {}", installed.packages));
            self.activation.splice(..0, installed.activation);
            return Ok(installed.torch);
        }

        let kind = built_for.map_or("CPU".to_owned(), |cuda| format!("CUDA {}", cuda.truncated(2)));
        notes.push(format!(
            "conda-forge has no {kind} build of libtorch {version}, so the headers and symbols are those of PyPI's wheel"
        ));
        let torch = Torch::ensure(store, version, &cell.python)?;
        self.torch_is_from_pypi = true;
        let Some(cuda) = built_for else { return Ok(torch) };
        if let Some(limit) = torch.gcc_limit(cuda)?.filter(|limit| gcc.major() > limit.newest_major)
        {
            self.variables.push(("TORCH_DONT_CHECK_COMPILER_ABI", "1".to_owned()));
            notes.push(format!(
                "the wheel of {} refuses gcc {}, which nvcc accepts; that check was turned off, as conda-forge patches it",
                limit.set_by,
                gcc.major()
            ));
        }
        if self.output.script.contains(libtorch::ARCHITECTURES) {
            let list = libtorch::usual_architectures(cuda);
            self.variables.push((libtorch::ARCHITECTURES, list.to_owned()));
            notes.push(format!("{} was taken to be {list}", libtorch::ARCHITECTURES));
        }
        Ok(torch)
    }
}
