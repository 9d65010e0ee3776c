//! What every stage of a cell works with.

use std::{
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
    process::Command,
    sync::OnceLock,
    time::Duration,
};

use anyhow::Result;
use kernel_matrix_cells::{Arch, Cell};
use kernel_matrix_numerics::waivers;

use super::{PathMapper, PrefixPath, build_systems};
use crate::{
    cache::Portable,
    store::Store,
    subject::{Kind, Subject},
    sys::{
        files::{self, normalize, text},
        pool::Pool,
        sandbox::{FileRules, Sandbox},
    },
    toolchain::{Environment, Toolchain},
};

const DEFAULT_LIMIT: Duration = Duration::from_secs(3600);

/// A build asks for this many compiles at once, so that one run shows most errors and the longest
/// compiles can go first. The pool decides how many of them run.
const REQUESTS_AT_ONCE: usize = 32;

/// Whose a file is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Cell,
    Toolchain,
    Outside,
}

/// A cell, its toolchain, and its own folder with a copy of the subject.
pub(crate) struct Workspace<'a> {
    /// The cell's name in the report.
    pub(crate) id: String,
    pub(crate) cell: &'a Cell,
    pub(crate) subject: &'a Subject,
    pub(crate) toolchain: &'a Toolchain,
    pub(crate) store: &'a Store,
    /// Every compiler runs here, so its size bounds the load on the machine.
    pub(crate) pool: &'a Pool,
    /// The report's folder.
    pub(crate) out: &'a Path,
    /// The cell's own folder under `builds/`.
    pub(crate) folder: PathBuf,
    /// The folder in which the user would build, unless that is itself a throwaway copy.
    pub(crate) original: Option<&'a Path>,
    /// [`Toolchain::folders`]
    pub(crate) toolchains: Vec<(String, PathBuf)>,
    pub(crate) paths: PathMapper,
    /// [`Subject::object_stores`], once a sandbox has needed them.
    pub(crate) object_stores: OnceLock<Vec<PathBuf>>,
    /// Whether the subject's code may write only in the cell's folder, and not see the user's home.
    pub(crate) is_sandboxed: bool,
    /// Whether what is built will launch its kernels on the emulated GPU.
    pub(crate) runs_kernels: bool,
}

impl Workspace<'_> {
    /// The copy of the subject in a cell's folder, named so that no `../src` can mean it.
    pub(crate) const COPY: &'static str = "subject";
    /// Beside it, the copies of folders that the subject only has links to.
    pub(crate) const LINKED: &'static str = "linked";

    /// It ends the name of a cell of `run`, whose open shell must not keep other runs waiting.
    pub(crate) const RUN_SUFFIX: &'static str = "-run";

    /// The cell's copy of the subject.
    pub(crate) fn sources(&self) -> PathBuf {
        self.folder.join(Self::COPY)
    }

    /// The folder of the build's own files and of the configuration, in the copy.
    pub(crate) fn project(&self) -> PathBuf {
        normalize(&self.sources().join(&self.subject.project))
    }

    pub(crate) fn scratch(&self) -> PathBuf {
        self.folder.join("tmp")
    }

    /// The folder of the shims for the host's compilers.
    pub(crate) fn shims(&self) -> PathBuf {
        self.folder.join("bin")
    }

    /// The toolkit's folder as a build sees it, with a shim for its compiler.
    pub(crate) fn toolkit(&self) -> Option<PathBuf> {
        Some(self.folder.join(self.toolchain.gpu.as_ref()?.axis.to_string()))
    }

    /// The real compiler of this name.
    pub(crate) fn compiler(&self, name: &str) -> String {
        match (name, &self.toolchain.gpu) {
            ("nvcc" | "hipcc", Some(gpu)) => text(&gpu.root.join("bin").join(name)),
            _ => self.toolchain.program(name),
        }
    }

    /// Where objects and device code are kept for the checks.
    pub(crate) fn kept(&self) -> PathBuf {
        self.folder.join("kept")
    }

    /// Where PyTorch builds what `load()` asks for.
    pub(crate) fn jit(&self) -> PathBuf {
        self.folder.join("jit")
    }

    /// Where CMake or Meson builds, unless the project's own scripts run them.
    pub(crate) fn build_tree(&self) -> PathBuf {
        self.folder.join("tree")
    }

    pub(crate) fn venv(&self) -> PathBuf {
        self.folder.join("venv")
    }

    pub(crate) fn python(&self) -> PathBuf {
        self.venv().join("bin/python")
    }

    /// The whole environment of a build, with the shims first on its PATH.
    pub(crate) fn environment(&self) -> Environment {
        let mut environment = self.toolchain.environment(&self.scratch());
        let mut path = vec![text(&self.shims()), text(&self.venv().join("bin"))];
        if let Some(toolkit) = self.toolkit() {
            path.push(text(&toolkit.join("bin")));
            for name in ["CUDA_HOME", "ROCM_HOME", "ROCM_PATH"] {
                environment.entry(name.to_owned()).and_modify(|home| *home = text(&toolkit));
            }
        }
        path.extend(environment.remove("PATH"));
        environment.insert("PATH".to_owned(), path.join(":"));
        environment.extend(build_systems::variables(self, &environment));
        environment.extend(self.build_variables());
        environment.extend(self.subject.config.build.env.clone());
        environment.extend(self.named_architectures());
        environment
    }

    /// What to add to that, so that the cell's kernels run on one emulated card. With none, there is
    /// no GPU.
    pub(crate) fn emulated_gpu(&self, card: Option<&Arch>) -> Environment {
        let mut environment = self.toolchain.with_card(card);
        let variables = [
            ("KERNEL_MATRIX_DEVICE_CODE", text(&self.kept())),
            waivers::variable(&self.subject.config.waivers()),
            // So that each tensor has bounds of its own.
            ("PYTORCH_NO_CUDA_MEMORY_CACHING", "1".to_owned()),
        ];
        if card.is_some() {
            environment.extend(variables.map(|(name, value)| (name.to_owned(), value)));
        }
        environment
    }

    pub(crate) fn requests_at_once(&self) -> usize {
        REQUESTS_AT_ONCE.max(2 * self.pool.size)
    }

    /// What the tools of any build are told.
    pub(crate) fn build_variables(&self) -> Environment {
        let requests = self.requests_at_once().to_string();
        let mut variables = vec![
            ("MAX_JOBS", requests.clone()),
            ("CMAKE_BUILD_PARALLEL_LEVEL", requests),
            ("TORCH_EXTENSIONS_DIR", text(&self.jit())),
            ("PIP_CONFIG_FILE", "/dev/null".to_owned()),
            ("GIT_CEILING_DIRECTORIES", text(self.folder.parent().unwrap_or(&self.folder))),
            // Otherwise numpy starts a thread for each core, which spins while PyTorch is imported.
            ("OPENBLAS_NUM_THREADS", "1".to_owned()),
            // The order of a set of sources decides the order of a link.
            ("PYTHONHASHSEED", "0".to_owned()),
        ];
        let switches = "PYTHONUTF8 PYTHONDONTWRITEBYTECODE PYTHONNOUSERSITE PIP_NO_INDEX \
                        PIP_NO_DEPS PIP_NO_CACHE_DIR PIP_DISABLE_PIP_VERSION_CHECK PIP_NO_INPUT";
        variables.extend(switches.split(' ').map(|name| (name, "1".to_owned())));
        if ![".git", "PKG-INFO"].iter().any(|name| self.sources().join(name).exists()) {
            variables.push(("SETUPTOOLS_SCM_PRETEND_VERSION", "0.0.0".to_owned()));
        }
        variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
    }

    /// The variable that gives PyTorch the architectures that the user named.
    pub(crate) fn named_architectures(&self) -> Option<(String, String)> {
        let nvidia = self.cell.arch.first()?.is_nvidia();
        let name = if nvidia { "TORCH_CUDA_ARCH_LIST" } else { "PYTORCH_ROCM_ARCH" };
        let list: Vec<_> = self.cell.arch.iter().map(Arch::for_torch).collect();
        Some((name.to_owned(), list.join(";")))
    }

    /// Every process that runs or reads a subject's code starts here, with no variable set.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Result<Command> {
        let mut command = Command::new(program);
        self.sandbox().confine(command.env_clear())?;
        Ok(command)
    }

    /// The limits of those processes. A path that one of them names is opened `within` these too.
    pub(crate) fn sandbox(&self) -> Sandbox {
        let allows_network = self.subject.config.build.network;
        if !self.is_sandboxed {
            return Sandbox { allows_network, files: None };
        }
        let mut readable: Vec<_> = self.toolchains.iter().map(|(_, at)| at.clone()).collect();
        readable.extend([self.store.home.toolchains(), self.subject.root.clone()]);
        readable.extend(env::current_exe());
        readable.extend(self.object_stores.get_or_init(|| self.subject.object_stores()).clone());
        let builds = [self.store.home.builds(), self.store.home.cells()];
        let hidden = env::home_dir().into_iter().chain(builds).collect();
        let files = FileRules { writable: vec![self.folder.clone()], hidden, readable };
        Sandbox { allows_network, files: Some(files) }
    }

    /// A program of the build, in the project's folder and with the build's environment.
    pub(crate) fn build_command(&self, program: impl AsRef<OsStr>) -> Result<Command> {
        let mut command = self.command(program)?;
        command.current_dir(self.project()).envs(self.environment());
        Ok(command)
    }

    /// Whose file a path leads to. The cell's folder has links into the toolchains.
    pub(crate) fn origin(&self, path: &Path) -> Origin {
        let in_toolchain = |path: &Path| match path.strip_prefix(&self.folder) {
            Ok(inside) => inside.starts_with(PrefixPath::BUILD_FOLDER),
            Err(_) => self.toolchains.iter().any(|(_, at)| {
                path.starts_with(at)
                    || self.store.home.behind_link(at).is_some_and(|at| path.starts_with(at))
            }),
        };
        if in_toolchain(&normalize(path)) {
            return Origin::Toolchain;
        }
        match path.canonicalize().unwrap_or_else(|_| normalize(path)) {
            real if real.starts_with(&self.folder) => Origin::Cell,
            real if in_toolchain(&real) => Origin::Toolchain,
            _ => Origin::Outside,
        }
    }

    /// Whether a binary came ready-made, with the subject or from elsewhere.
    pub(crate) fn is_prebuilt(&self, binary: &Path) -> Result<bool> {
        if self.origin(binary) != Origin::Cell {
            return Ok(true);
        }
        let (size, digest) = (binary.metadata()?.len(), files::file_sha256(binary)?);
        let is_same = |file: PathBuf| {
            file.metadata().is_ok_and(|file| file.len() == size)
                && files::file_sha256(&file).is_ok_and(|found| found == digest)
        };
        let contents = self.subject.contents(Some(self.out))?.into_iter();
        Ok(contents
            .filter(|(_, kind)| *kind == Kind::File)
            .any(|(name, _)| is_same(self.subject.root.join(name))))
    }

    /// The time that one command may take.
    pub(crate) fn limit(&self) -> Duration {
        let seconds = self.subject.config.build.timeout;
        seconds.map_or(DEFAULT_LIMIT, |seconds| Duration::from_secs(seconds.get()))
    }

    pub(crate) fn portable(&self) -> Portable {
        let build = ("<build>".to_owned(), self.folder.clone());
        // Their padding differs with the length of the folder.
        let hosts = [("<host>", PrefixPath::Host), ("<other host>", PrefixPath::OtherHost)];
        let hosts = hosts.map(|(label, at)| (label.to_owned(), at.below(&self.folder)));
        Portable::new(self.toolchains.iter().cloned().chain([build]).chain(hosts))
    }
}
