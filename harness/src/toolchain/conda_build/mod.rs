//! The toolchain of a conda-forge build: the packages that the solver picks for a recipe.
//!
//! They hold the compilers. The store's own gcc, CUDA and Python of the same releases serve only
//! the harness, which makes the stand-ins with them.

pub(crate) mod cuda_parts;
mod install;
mod pytorch;
mod solver;
mod steps;

use std::path::{Path, PathBuf};

use anyhow::Result;
use kernel_matrix_cells::{Axis, Cell, Version, feedstock::Output};
use lazy_regex::regex_is_match;

pub(crate) use self::{
    pytorch::newest_release,
    solver::{Solved, Solver, Unsolvable, specs},
    steps::Step,
};
use super::{Environment, Gpu, Needs, Tool, Toolchain, cuda, rocm, stand_ins};
use crate::{
    store::Store,
    sys::{
        files::{self, text},
        stop::Stop,
    },
};

/// What a toolchain has beyond the harness's own tools when it builds a recipe.
#[derive(Clone)]
pub(crate) struct CondaBuildEnv {
    /// The last is the output that is checked.
    pub(crate) steps: Vec<Step>,
    pub(crate) recipe_folder: PathBuf,
    /// It knows the packages that the steps make.
    pub(crate) solver: Solver,
    /// What PyPI's PyTorch needs to behave as conda-forge's does.
    variables: Vec<(&'static str, String)>,
}

/// The gcc of a cell. Only nvcc limits it here: conda-forge corrects PyTorch's own table.
pub(crate) fn choose_gcc(store: &Store, cell: &Cell) -> Result<Result<Version, String>> {
    let limit = |gpu: Gpu| cuda::gcc_limit(&gpu.root, &gpu.version);
    let limit = gpu(store, cell)?.map(limit).transpose()?;
    Ok(cell.gcc.choose(limit.as_slice()))
}

fn gpu(store: &Store, cell: &Cell) -> Result<Option<Gpu>> {
    let release = cell.toolkit.release();
    let gpu = release.map(|(axis, release)| Gpu::ensure(store, axis, release, rocm::CLANG));
    // What a recipe's build lacks is judged by its requirements, and not as a gap of the store.
    Ok(gpu.transpose()?.map(|gpu| Gpu { from_store: false, ..gpu }))
}

impl CondaBuildEnv {
    /// Solves and fetches the environments of `output`, and of the outputs that it needs.
    ///
    /// It keeps to the very releases of `cell`, whose gcc is named, if they can be had together.
    pub(crate) fn solve(
        store: &Store,
        cell: &Cell,
        output: &Output,
        recipe_folder: PathBuf,
    ) -> Result<Result<Self, Unsolvable>, Stop> {
        let mut solver = Solver::new(cell, output);
        solver.choose_pytorch(store, cell, output)?;
        let mut exact = solver.clone();
        exact.keep_to(cell, output);
        let (steps, solver) = match steps::plan(store, &mut exact, output)? {
            Ok(steps) => (steps, exact),
            Err(_) => match steps::plan(store, &mut solver, output)? {
                Ok(steps) => (steps, solver),
                Err(unsolvable) => return Ok(Err(unsolvable)),
            },
        };
        Ok(Ok(Self { steps, recipe_folder, solver, variables: Vec::new() }))
    }

    /// The step of the output that is checked.
    pub(crate) fn last(&self) -> &Step {
        &self.steps[self.steps.len() - 1]
    }

    /// The release that the solver took on an axis.
    pub(crate) fn solved(&self, axis: Axis) -> Option<Version> {
        let name = solver::package_of(axis)?;
        let of_step = |step: &Step| match axis {
            Axis::Python => step.host.version(&name),
            _ => step.build.version(&name).or(step.host.version(&name)),
        };
        self.steps.iter().rev().find_map(of_step)
    }

    /// Fetches the harness's own tools. `gcc` serves if the recipe has none.
    pub(crate) fn provision(
        &mut self,
        store: &Store,
        cell: &Cell,
        gcc: Version,
        requires: &[String],
    ) -> Result<Toolchain, Stop> {
        let environments = self.steps.iter().flat_map(|step| [&step.build, &step.host]);
        let packages = Vec::from_iter(environments.flat_map(|solved| solved.packages.clone()));
        let gcc = self.solved(Axis::Gcc).unwrap_or(gcc);
        let python = self.solved(Axis::Python).unwrap_or(cell.python.clone());
        let cell = &Cell { python, ..cell.clone() };

        let mut notes = Vec::new();
        let torch = self.wheel(store, cell, &gcc, &mut notes)?;
        let (requires, tools) = (requires.to_vec(), vec![Tool::Patchelf]);
        let needs = Needs { requires, tools, ..Needs::default() };
        let mut toolchain = Toolchain::around(store, cell, gcc, torch, gpu(store, cell)?, &needs)?;
        toolchain.notes = notes;
        if self.solver.has_cpu_pytorch {
            toolchain.torch_build = Some("cpu".to_owned());
        } else {
            toolchain.fit_torch_to_toolkit(store)?;
        }

        let compilers = packages.iter().map(|package| &package.pin).filter(|pin| {
            regex_is_match!(r"^(gcc|gxx|binutils|ld)_impl|^cuda-(nvcc|nvvm|crt)", &pin.name)
        });
        let digests = Vec::from_iter(compilers.map(|pin| pin.sha256.as_str()));
        toolchain.solved_compilers = Some(files::sha256(digests.concat()));
        toolchain.linked_packages = packages.into_iter().map(|package| package.folder).collect();
        Ok(toolchain)
    }

    /// What a script needs of the toolchain's environment. Its prefixes give it the rest.
    pub(crate) fn environment(&self, toolchain: &Toolchain, scratch: &Path) -> Environment {
        let mut environment = toolchain.environment(scratch);
        // CI has no GPU, so this leaves out the cards too.
        environment.retain(|name, _| {
            let is_kept = ["HOME", "TMPDIR", "LC_ALL"].contains(&name.as_str());
            is_kept || (name.starts_with("KERNEL_MATRIX_") && name != stand_ins::CARDS)
        });
        if toolchain.requirements.is_some() {
            // What `--requires` names wins over the packages of `host`.
            environment.insert("PYTHONPATH".to_owned(), text(&toolchain.site_packages()[0]));
        }
        let variables = self.variables.iter();
        environment.extend(variables.map(|(name, value)| ((*name).to_owned(), value.clone())));
        environment
    }
}

impl Toolchain {
    pub(crate) fn patchelf(&self) -> Option<PathBuf> {
        let (_, root) = self.tools.iter().find(|(tool, _)| *tool == Tool::Patchelf)?;
        Some(root.join("programs/patchelf"))
    }
}
