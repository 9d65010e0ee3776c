//! The toolchains of one cell, and the environment in which they run.

mod catalog;
pub(crate) mod conda_build;
mod cuda;
mod gcc;
mod interim;
pub(crate) use interim::{Library, Needs};
mod requirements;
mod rocm;
mod torch;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::Result;
use kernel_matrix_cells::{Axis, Cell, InputError, Release, Rules, Toolkit, Version};

pub use self::catalog::catalog;
pub(crate) use self::torch::Torch;
use crate::store::python;
use crate::{
    store::Store,
    sys::{files::text, process::shell_line, stop::Stop},
};

pub(crate) type Environment = BTreeMap<String, String>;

/// A cell's CUDA or ROCm folder.
pub(crate) struct Gpu {
    pub(crate) axis: Axis,
    pub(crate) version: Version,
    pub(crate) root: PathBuf,
    /// Whether the store made it, and so left parts of a full installation out.
    pub(crate) from_store: bool,
    /// The folder of the compiler, where that is apart from `root`.
    pub(crate) compiler: Option<PathBuf>,
}

/// Everything that builds one cell.
pub(crate) struct Toolchain {
    pub(crate) gcc_version: Version,
    pub(crate) torch: Option<Torch>,
    pub(crate) gpu: Option<Gpu>,
    /// Whether `torch` is a ROCm one derived from a CUDA wheel.
    pub(crate) derived_torch: bool,
    /// How all this differs from a real installation.
    pub(crate) notes: Vec<String>,
    pub(crate) requirements: Option<PathBuf>,
    /// A path in each further folder of the store that the build uses.
    extra_paths: Vec<PathBuf>,
    gcc: gcc::Gcc,
    python: PathBuf,
}

impl Toolchain {
    /// Fetches what `cell` needs, and the Python packages in `requires`.
    pub(crate) fn provision(store: &Store, cell: &Cell, needs: &Needs) -> Result<Self, Stop> {
        let requires = &needs.requires;
        let gpu = cell.toolkit.release().map(|(axis, release)| Gpu::ensure(store, axis, release));
        let gpu = gpu.transpose()?;
        let mut notes = Vec::new();
        let mut limits = Vec::new();
        match &gpu {
            Some(gpu) if gpu.axis == Axis::Cuda => {
                limits.push(cuda::gcc_limit(&gpu.root, &gpu.version)?)
            }
            Some(gpu) if gpu.from_store => notes.extend(rocm::notes(&gpu.version)),
            _ => {}
        }
        // A gcc that nvcc refuses is found out before PyTorch is fetched.
        cell.gcc.choose(&limits).map_err(Stop::Unsupported)?;

        let mut torch = match &cell.torch {
            Some(Release { path: Some(path), .. }) => Some(own_torch(path, &cell.toolkit)?),
            Some(release) => Some(Torch::ensure(store, &release.version)?),
            None => None,
        };
        let mut derived_torch = false;
        match (&mut torch, &gpu) {
            (Some(torch), Some(gpu)) if gpu.axis == Axis::Cuda => {
                limits.extend(torch.gcc_limit(&gpu.version)?);
                let other =
                    torch.cuda.as_ref().filter(|built| built.major() != gpu.version.major());
                notes.extend(other.map(|built| {
                    format!(
                        "PyTorch's headers and symbols are those of its CUDA {} wheel, which is the one on PyPI",
                        built.major()
                    )
                }));
            }
            (Some(torch), Some(_)) if torch.hip.is_none() => {
                (*torch, derived_torch) = (torch.for_rocm(store)?, true);
                notes.push(
                    "PyTorch's ROCm headers were derived from its CUDA wheel by its own hipify"
                        .into(),
                );
            }
            _ => {}
        }

        let gcc_version = cell.gcc.choose(&limits).map_err(Stop::Unsupported)?;
        let toolchain = Self::around(store, cell, gcc_version, torch, gpu, requires)?;
        Ok(Self { derived_torch, notes, ..toolchain })
    }

    /// Fetches the gcc, the Python and the packages that go with a PyTorch and a toolkit.
    fn around(
        store: &Store,
        cell: &Cell,
        gcc_version: Version,
        torch: Option<Torch>,
        gpu: Option<Gpu>,
        requires: &[String],
    ) -> Result<Self> {
        let requirements =
            (!requires.is_empty()).then(|| requirements::ensure(store, &cell.python, requires));
        Ok(Self {
            gcc: gcc::Gcc::ensure(store, &gcc_version, &cell.glibc)?,
            python: python::ensure(
                store,
                &cell.python,
                torch.as_ref().map(|torch| &torch.version),
            )?,
            requirements: requirements.transpose()?,
            gcc_version,
            torch,
            gpu,
            derived_torch: false,
            notes: Vec::new(),
            extra_paths: Vec::new(),
        })
    }

    /// Whether this is a ROCm cell whose toolkit or PyTorch the store pieced together.
    pub(crate) fn is_assembled_rocm(&self) -> bool {
        let gpu = self.gpu.as_ref();
        self.derived_torch || gpu.is_some_and(|gpu| gpu.axis == Axis::Rocm && gpu.from_store)
    }

    pub(crate) fn python(&self) -> PathBuf {
        python::executable(&self.python)
    }

    pub(crate) fn python_headers(&self, version: &Version) -> PathBuf {
        self.python.join(format!("include/python{}", version.truncated(2)))
    }

    /// `gcc`, `g++` or one of the binutils.
    pub(crate) fn program(&self, name: &str) -> String {
        text(&self.gcc.programs().join(name))
    }

    /// The whole environment of a build: nothing of the user's gets in.
    pub(crate) fn environment(&self, scratch: &Path) -> Environment {
        let mut path = vec![self.gcc.programs(), self.python.join("bin")];
        path.extend(self.gpu.iter().map(|gpu| gpu.root.join("bin")));
        path.extend(["/usr/bin", "/bin"].map(PathBuf::from));
        let mut variables = vec![
            ("PATH", path.iter().map(|folder| text(folder)).collect::<Vec<_>>().join(":")),
            ("HOME", text(scratch)),
            ("TMPDIR", text(scratch)),
            ("LC_ALL", "C".to_owned()),
            ("CC", "gcc".to_owned()),
            ("CXX", "g++".to_owned()),
        ];
        match &self.gpu {
            Some(gpu) if gpu.axis == Axis::Cuda => variables.push(("CUDA_HOME", text(&gpu.root))),
            Some(gpu) => {
                let host = shell_line([
                    format!("--gcc-install-dir={}", text(&self.gcc.install_folder())),
                    format!("--sysroot={}", text(&self.gcc.sysroot())),
                ]);
                variables.extend(["ROCM_HOME", "ROCM_PATH"].map(|name| (name, text(&gpu.root))));
                variables.push(("HIPCC_COMPILE_FLAGS_APPEND", host));
            }
            None => {}
        }
        variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
    }

    /// Where a loader would find the libraries of this toolchain.
    pub(crate) fn library_folders(&self) -> Vec<PathBuf> {
        let mut folders: Vec<_> = self.torch.iter().map(|torch| torch.root.join("lib")).collect();
        folders.extend(self.gcc.library_folders());
        folders.extend(self.gpu.iter().flat_map(Gpu::library_folders));
        folders
    }

    /// A path in each of the folders that it is made of.
    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        let mut paths: Vec<_> = self.labels().into_iter().map(|(_, folder)| folder).collect();
        paths.extend(self.requirements.clone());
        paths.extend(self.extra_paths.clone());
        if let Some(Gpu { root, compiler: Some(compiler), .. }) = &self.gpu {
            paths.push(compiler.clone());
            paths.extend(root.join("lib").join(rocm::LIBRARY).read_link());
        }
        paths
    }

    /// The short names by which messages refer to each part's folder.
    pub(crate) fn labels(&self) -> Vec<(String, PathBuf)> {
        let mut labels = vec![
            ("<gcc>".to_owned(), self.gcc.root.clone()),
            ("<python>".to_owned(), self.python.clone()),
        ];
        labels.extend(self.torch.iter().map(|torch| ("<torch>".to_owned(), torch.root.clone())));
        labels.extend(self.gpu.iter().map(|gpu| (format!("<{}>", gpu.axis), gpu.root.clone())));
        labels
    }
}

impl Gpu {
    fn ensure(store: &Store, axis: Axis, release: &Release) -> Result<Self> {
        let root = match (&release.path, axis) {
            (Some(path), _) => fs_err::canonicalize(path)?,
            (None, Axis::Cuda) => cuda::ensure(store, &release.version)?,
            (None, _) => rocm::ensure(store, &release.version)?,
        };
        let is_assembled = axis == Axis::Rocm && release.path.is_none();
        Ok(Self {
            compiler: is_assembled.then(|| rocm::compiler(store)).transpose()?,
            axis,
            version: release.version.clone(),
            root,
            from_store: release.path.is_none(),
        })
    }

    pub(crate) fn library_folders(&self) -> Vec<PathBuf> {
        match self.axis {
            Axis::Cuda => cuda::library_folders(&self.root),
            _ => vec![self.root.join("lib")],
        }
    }
}

/// A PyTorch on this machine is one build, and goes only with the kind of toolkit it was made for.
fn own_torch(path: &Path, toolkit: &Toolkit) -> Result<Torch, Stop> {
    let torch = Torch::open(path)?;
    let Some((axis, release)) = toolkit.release() else { return Ok(torch) };
    let (built, major) =
        (if axis == Axis::Cuda { &torch.cuda } else { &torch.hip }, release.version.major());
    if built.as_ref().is_some_and(|built| built.major() == major) {
        return Ok(torch);
    }
    Err(Stop::Unsupported(format!(
        "the PyTorch at {} was not built for {axis} {major}",
        path.display()
    )))
}

/// Why upstream has no such cell. What a PyTorch named by path goes with is read from it instead.
pub(crate) fn unsupported_reason(cell: &Cell) -> Option<String> {
    let own = cell.torch.as_ref().is_some_and(|torch| torch.path.is_some());
    if own { None } else { Rules::get().unsupported_reason(&cell.coordinates()) }
}

/// The version of a toolchain that the user named by path.
pub(crate) fn local_version(axis: Axis, path: &Path) -> Result<Version, InputError> {
    match axis {
        Axis::Cuda => cuda::version(path),
        Axis::Rocm => rocm::version(path),
        _ => Torch::open(path).map(|torch| torch.version),
    }
    .map_err(|error| {
        InputError(format!("{} is not a {axis} installation: {error:#}", path.display()))
    })
}

/// Fetches one toolchain, and returns its folder.
pub fn install(store: &Store, axis: Axis, version: &Version) -> Result<PathBuf> {
    match axis {
        Axis::Torch => Ok(Torch::ensure(store, version)?.root),
        Axis::Cuda => cuda::ensure(store, version),
        Axis::Rocm => rocm::ensure(store, version),
        Axis::Gcc => Ok(gcc::Gcc::ensure(store, version, Rules::get().default_glibc())?.root),
        Axis::Python => python::ensure(store, version, None),
        Axis::Glibc => Err(InputError::new("glibc is installed as a part of gcc").into()),
    }
}

/// A folder that holds libclang, for bindgen.
pub fn libclang(store: &Store) -> Result<PathBuf> {
    Ok(rocm::compiler(store)?.join("lib"))
}
