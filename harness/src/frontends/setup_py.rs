//! The setup stage: the subject's own `setup.py` tells what a real build would run.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use fs_err as fs;
use kernel_matrix_cells::{
    Arch, Axis,
    results::{Diagnostic, Severity},
};
use serde::Deserialize;

use super::Frontend;
use crate::{
    cell::{Findings, Outcome, Workspace, external_paths::ExternalPaths},
    compile::plan::{Artifact, Plan},
    sys::{
        files::{self, text},
        pool::URGENT,
        stop::Stop,
    },
    toolchain::{Environment, Torch},
};

pub(super) const CAPTURE: &str = include_str!("../../python/capture.py");
const WATCH: &str = include_str!("../../python/watch.py");
const STAND_IN: &str = include_str!("../../python/standin.py");

/// What `capture.py` writes.
#[derive(Deserialize)]
pub(super) struct Capture {
    pub(super) artifacts: Vec<Artifact>,
    hipified: BTreeMap<PathBuf, PathBuf>,
    pub(super) failure: Option<Failure>,
}

/// What `watch.py` writes.
#[derive(Deserialize)]
struct Watched {
    looks: Option<BTreeMap<PathBuf, bool>>,
    absent: Vec<PathBuf>,
    listed: Vec<PathBuf>,
}

#[derive(Deserialize)]
pub(super) struct Failure {
    message: String,
    ours: bool,
    file: Option<PathBuf>,
    line: Option<u32>,
}

pub(super) struct SetupPy;

impl Frontend for SetupPy {
    fn plan(&self, workspace: &Workspace<'_>) -> Outcome<Plan> {
        Outcome::of(|findings| Recorder { workspace, findings }.capture("setup.py".as_ref(), &[]))
    }

    fn has_known_inputs(&self) -> bool {
        true
    }
}

/// Runs a build's Python in a cell.
pub(super) struct Recorder<'a> {
    pub(super) workspace: &'a Workspace<'a>,
    pub(super) findings: &'a mut Findings,
}

impl Recorder<'_> {
    /// Runs the script `setup` with these further variables.
    pub(super) fn capture(
        &mut self,
        setup: &Path,
        variables: &[(&str, String)],
    ) -> Result<Plan, Stop> {
        let (script, result) =
            (self.workspace.folder.join("capture.py"), self.workspace.folder.join("capture.json"));
        files::create(&script, CAPTURE)?;
        let programs = self.virtual_environment(&self.workspace.folder.join("venv"))?;
        let mut command = Command::new(programs.join("python"));
        let (watch, looks) =
            (self.workspace.folder.join("watch.py"), self.workspace.folder.join("looks.json"));
        files::create(&watch, WATCH)?;
        let folders: Vec<_> =
            self.workspace.known_folders().iter().map(|(_, at)| text(at)).collect();
        command.arg(watch).arg(&looks).arg(serde_json::to_string(&folders)?);
        command.arg(&script).arg(&result).arg(self.workspace.folder.join("out")).arg(setup);
        command
            .current_dir(self.workspace.project())
            .env_clear()
            .envs(self.python_environment(&programs)?);
        command.envs(variables.iter().cloned());
        let limit = self.workspace.limit();
        let finished = self.workspace.pool.run(URGENT, &mut command, limit);
        self.findings.external.is_incomplete = true;
        let finished = finished.map_err(|error| error.context("setup.py did not finish"))?;
        self.findings.write_log("$ python setup.py build_ext", &finished.output);

        let Some(json) = fs::read(&result).ok().filter(|_| finished.succeeded()) else {
            return Err(Stop::Error(format!("setup.py ended abruptly: {}", finished.tail())));
        };
        let capture: Capture = serde_json::from_slice(&json)?;
        let watched: Watched = serde_json::from_slice(&fs::read(looks)?)?;
        self.findings.external.is_incomplete = watched.looks.is_none();
        self.findings.external.paths = watched.looks.unwrap_or_default();
        ExternalPaths::new(self.workspace, self.findings).check_looked_for(&watched.absent)?;
        ExternalPaths::new(self.workspace, self.findings).check_listed(&watched.listed)?;
        if let Some(failure) = capture.failure {
            ExternalPaths::new(self.workspace, self.findings).check_not_found(&failure.message)?;
            return Err(self.setup_failed(failure, "; name its package with --requires"));
        }

        let plan = with_every_link(Plan {
            artifacts: capture.artifacts,
            hipified: capture.hipified,
            ..Plan::default()
        })?;
        if plan.artifacts.is_empty() {
            return Err(Stop::Error("setup.py builds no extension through setuptools".into()));
        }
        if let Some(gpu) = self.workspace.toolchain.gpu.as_ref().filter(|_| !plan.uses_gpu()) {
            return Err(Stop::Error(format!(
                "setup.py builds only CPU extensions, so nothing was checked against {}; if it \
                 needs a variable such as FORCE_CUDA, give that with --env, and if it has no GPU \
                 code, use --cuda none",
                gpu.axis
            )));
        }
        Ok(plan)
    }

    pub(super) fn setup_failed(&mut self, failure: Failure, advice: &str) -> Stop {
        let message = self.workspace.paths.shorten(&failure.message);
        if failure.ours {
            let lacks_package =
                message.starts_with("ModuleNotFoundError") && !message.contains("'torch");
            let hint = if lacks_package { advice } else { "" };
            return Stop::Error(format!("setup.py cannot run here: {message}{hint}"));
        }
        let mut diagnostic = Diagnostic::new(Severity::Error, &message);
        if let Some(file) = &failure.file {
            self.workspace.paths.locate(&mut diagnostic, file, failure.line);
        }
        self.findings.diagnose(diagnostic);
        Stop::Fail(format!("setup.py stopped with {message}"))
    }

    /// Makes a throwaway virtual environment, in which pip can neither add to the toolchain nor
    /// take from it, and returns its folder of programs.
    pub(super) fn virtual_environment(&self, root: &Path) -> Result<PathBuf> {
        let (python, programs) = (self.workspace.toolchain.python(), root.join("bin"));
        let home = text(python.parent().unwrap_or(&python));
        let settings = format!("home = {home}\ninclude-system-site-packages = true\n");
        files::create(&programs.with_file_name("pyvenv.cfg"), settings)?;
        let series = self.workspace.cell.python.truncated(2).to_string();
        fs::create_dir_all(root.join(format!("lib/python{series}/site-packages")))?;
        for suffix in ["", "3", &series] {
            files::symlink(&python, &programs.join(format!("python{suffix}")))?;
            let pip = programs.join(format!("pip{suffix}"));
            files::create(&pip, "#!/bin/sh\nexec \"$(dirname \"$0\")/python\" -m pip \"$@\"\n")?;
            files::set_mode(&pip, 0o755)?;
        }
        Ok(programs)
    }

    fn python_environment(&self, programs: &Path) -> Result<Environment> {
        let mut environment = self.workspace.environment();
        let site = self.workspace.folder.join("site");
        let path: Vec<_> = [&site]
            .into_iter()
            .chain(&self.workspace.toolchain.requirements)
            .map(|p| text(p))
            .collect();
        let mut variables = vec![
            ("PATH", format!("{}:{}", text(programs), environment["PATH"])),
            ("PYTHONPATH", path.join(":")),
        ];
        variables.extend(self.python_variables(&site, false)?);
        environment.extend(variables.into_iter().map(|(name, value)| (name.to_owned(), value)));
        environment.extend(self.named_architectures());
        Ok(environment)
    }

    /// What any Python of a build is told. The stand-in for PyTorch is installed in `site`.
    pub(super) fn python_variables(
        &self,
        site: &Path,
        packaged: bool,
    ) -> Result<Vec<(&'static str, String)>> {
        let mut variables = vec![
            ("PYTHONUTF8", "1".to_owned()),
            ("PYTHONDONTWRITEBYTECODE", "1".to_owned()),
            ("PYTHONNOUSERSITE", "1".to_owned()),
            // The order of a set of sources decides the order of a link.
            ("PYTHONHASHSEED", "0".to_owned()),
            // The copy has no `.git` to take a version from.
            ("SETUPTOOLS_SCM_PRETEND_VERSION", "0.0.0".to_owned()),
            ("PIP_NO_INDEX", "1".to_owned()),
        ];
        if let Some(torch) = &self.workspace.toolchain.torch {
            files::create(&site.join("torch/__init__.py"), STAND_IN)?;
            let metadata =
                format!("Metadata-Version: 2.1\nName: torch\nVersion: {}\n", torch.version);
            files::create(
                &site.join(format!("torch-{}.dist-info/METADATA", torch.version)),
                metadata,
            )?;
            variables.push(("KERNEL_MATRIX_MACHINE", self.machine(torch, site, packaged)?));
        }
        Ok(variables)
    }

    /// The variable that gives PyTorch the architectures that the user named.
    pub(super) fn named_architectures(&self) -> Option<(String, String)> {
        let nvidia = self.workspace.cell.arch.first()?.is_nvidia();
        let name = if nvidia { "TORCH_CUDA_ARCH_LIST" } else { "PYTORCH_ROCM_ARCH" };
        let list: Vec<_> = self.workspace.cell.arch.iter().map(Arch::for_torch).collect();
        Some((name.to_owned(), list.join(";")))
    }

    /// The machine that the stand-in for PyTorch presents.
    fn machine(&self, torch: &Torch, site: &Path, packaged: bool) -> Result<String> {
        let on = |axis| {
            self.workspace
                .toolchain
                .gpu
                .as_ref()
                .filter(|gpu| gpu.axis == axis)
                .map(|gpu| &gpu.version)
        };
        let cards = self.workspace.cell.architectures();
        let cards: Vec<_> = cards.iter().map(|arch| arch.to_string().replace("+PTX", "")).collect();
        let machine = serde_json::json!({
            "torch": if packaged { site.join("torch") } else { torch.root.clone() },
            "conda_forge": packaged,
            "cuda": on(Axis::Cuda).map(|version| version.truncated(2)),
            "hip": on(Axis::Rocm),
            "arch": cards,
            "cxx11_abi": torch.cxx11_abi()?,
            "pybind11_abi": torch.pybind11_abi()?,
        });
        Ok(machine.to_string())
    }
}

/// The plan, unless an extension was built by commands that were not recorded.
pub(super) fn with_every_link(plan: Plan) -> Result<Plan, Stop> {
    let links = |artifact: &&Artifact| artifact.steps.last().is_some_and(|s| s.source.is_none());
    match plan.artifacts.iter().find(|artifact| !links(artifact)) {
        Some(unseen) => {
            Err(Stop::Error(format!("the commands that build {} were not seen", unseen.name)))
        }
        None => Ok(plan),
    }
}
