//! Solves one environment of a recipe, as conda-forge's CI would.

use std::collections::BTreeSet;

use anyhow::Result;
use kernel_matrix_cells::{
    Axis, Cell, Platform, Version,
    feedstock::{Output, Requirement},
};
use lazy_regex::regex_replace_all;

use crate::store::{CondaPackage, HOST_GLIBC, LocalPackage, Problem, Store};

/// In lines.
const LONGEST_ACCOUNT: usize = 24;

#[derive(Clone)]
pub(crate) struct Solver {
    glibc: Version,
    cuda: Option<String>,
    /// For every environment.
    pub(super) constraints: Vec<String>,
    /// The cell's own compilers and sysroot, which a test may do without.
    releases: Vec<String>,
    /// For those that the package runs in. The tools of `build` may have another Python.
    python: Option<String>,
    /// The recipe's outputs, and PyPI's PyTorch where that stands in.
    pub(super) local: Vec<LocalPackage>,
    pub(super) has_cpu_pytorch: bool,
    /// Whether the channel has the cell's PyTorch at least as a C++ library.
    pub(super) has_libtorch: bool,
}

/// The packages of one environment.
#[derive(Clone)]
pub(crate) struct Solved {
    pub(crate) packages: Vec<CondaPackage>,
    /// The names of the solver's local packages that it has too.
    pub(crate) local: BTreeSet<String>,
    /// Whether it is a test's, which asks for other compilers than the cell's.
    pub(crate) has_other_compilers: bool,
}

pub(crate) struct Unsolvable {
    /// Such as `host`.
    pub(crate) environment: String,
    /// The solver's own account.
    pub(crate) why: String,
}

/// The package whose release is that of an axis.
pub(super) fn package_of(axis: Axis) -> Option<String> {
    match axis {
        Axis::Cuda => Some("cuda-nvcc-tools".to_owned()),
        Axis::Gcc => Some(Platform::TARGET.conda_package("gcc_impl")),
        Axis::Glibc => Some(Platform::TARGET.conda_package("sysroot")),
        Axis::Python => Some("python".to_owned()),
        Axis::Torch | Axis::Rocm | Axis::Setuptools => None,
    }
}

impl Solver {
    pub(super) fn new(cell: &Cell, output: &Output) -> Self {
        let series = cell.toolkit.release().map(|(_, cuda)| cuda.version.truncated(2).to_string());
        Self {
            glibc: HOST_GLIBC.parse().into_iter().fold(cell.glibc.clone(), Ord::max),
            cuda: series.or(output.virtual_cuda.clone()),
            constraints: Vec::new(),
            releases: Vec::new(),
            python: None,
            local: Vec::new(),
            has_cpu_pytorch: false,
            has_libtorch: false,
        }
    }

    /// Has it take the very releases of `cell`, where the pins name only their series.
    pub(super) fn keep_to(&mut self, cell: &Cell, output: &Output) {
        for (axis, version) in cell.coordinates() {
            let Some(name) = package_of(axis) else { continue };
            let spec = format!("{name} {version}.*");
            if axis != Axis::Python {
                self.releases.push(spec);
            } else if !requirements(output, axis).is_empty() {
                self.python = Some(spec);
            }
        }
    }

    /// The same, for an environment that chooses a Python of its own.
    pub(crate) fn with_any_python(&self) -> Self {
        Self { python: None, ..self.clone() }
    }

    pub(super) fn problem(&self, specs: impl IntoIterator<Item = String>) -> Problem {
        Problem {
            specs: BTreeSet::from_iter(specs).into_iter().collect(),
            constraints: [&self.constraints[..], &self.releases].concat(),
            local: self.local.clone(),
            glibc: self.glibc.clone(),
            cuda: self.cuda.clone(),
        }
    }

    /// As `solve`, but keeps to the cell's compilers only if the test's requirements allow that.
    pub(crate) fn solve_for_test(
        &self,
        store: &Store,
        kind: &str,
        specs: Vec<String>,
    ) -> Result<Result<Solved, Unsolvable>> {
        if let Ok(solved) = self.solve(store, kind, specs.clone())? {
            return Ok(Ok(solved));
        }
        let solved = Self { releases: Vec::new(), ..self.clone() }.solve(store, kind, specs)?;
        Ok(solved.map(|solved| Solved { has_other_compilers: true, ..solved }))
    }

    /// Solves and fetches the environment `kind`: `build`, `host` or `test`.
    pub(crate) fn solve(
        &self,
        store: &Store,
        kind: &str,
        specs: Vec<String>,
    ) -> Result<Result<Solved, Unsolvable>> {
        let mut problem = self.problem(specs);
        problem.constraints.extend(self.python.clone().filter(|_| kind != "build"));
        // So that the environment is the same one for every recipe that asks for it.
        if kind == "build" {
            let named = BTreeSet::from_iter(problem.specs.iter().map(|spec| name_in(spec)));
            if !problem.local.iter().any(|local| named.contains(&local.name)) {
                problem.local.clear();
            }
        }
        let pins = match store.solve(kind, &problem)? {
            Ok(pins) => pins,
            Err(why) => {
                return Ok(Err(Unsolvable { environment: kind.to_owned(), why: abridged(&why) }));
            }
        };
        let packages = store.conda_packages(&format!("the packages of `{kind}`"), &pins)?;

        let needed = packages.iter().flat_map(|package| package.depends());
        let mut pending = Vec::from_iter(problem.specs.iter().chain(needed));
        let mut local = BTreeSet::new();
        while let Some(name) = pending.pop().map(|spec| name_in(spec)) {
            if let Some(found) = problem.local.iter().find(|one| one.name == name)
                && local.insert(name)
            {
                pending.extend(&found.depends);
            }
        }
        Ok(Ok(Solved { packages, local, has_other_compilers: false }))
    }
}

/// The solver's account, with one line for a run of releases that fail alike.
fn abridged(why: &str) -> String {
    let mut lines = Vec::from_iter(why.lines());
    lines.dedup_by_key(|line| regex_replace_all!(r"[├└]|\d[\w.]*", line, "").into_owned());
    let cut = lines.len().saturating_sub(LONGEST_ACCOUNT);
    lines.truncate(LONGEST_ACCOUNT);
    lines.join("\n") + &if cut > 0 { format!("\nand {cut} more lines") } else { String::new() }
}

/// The requirements on an axis of `output`, and of all that is built for it.
pub(super) fn requirements(output: &Output, axis: Axis) -> Vec<&Requirement> {
    output.parts().flat_map(|one| one.requirements(axis)).collect()
}

pub(super) fn name_in(spec: &str) -> String {
    let end = spec.find([' ', '=', '<', '>', '!', '~', '[']).unwrap_or(spec.len());
    spec[..end].to_owned()
}

pub(crate) fn specs(requirements: &[Requirement]) -> Vec<String> {
    requirements.iter().map(Requirement::to_string).collect()
}

impl Solved {
    pub(crate) fn package(&self, name: &str) -> Option<&CondaPackage> {
        self.packages.iter().find(|package| package.pin.name == name)
    }

    pub(super) fn version(&self, name: &str) -> Option<Version> {
        self.package(name)?.pin.version.parse().ok()
    }
}
