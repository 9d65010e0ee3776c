//! The setup stage: the subject's own `setup.py` tells what a real build would run.

mod records;
mod script;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use fs_err as fs;
use kernel_matrix_cells::{Arch, Axis};
use kernel_matrix_reports::{Diagnostic, Severity};
use serde::Deserialize;

use super::{
    Job, Stop,
    plan::{Artifact, Plan},
    recall::Looks,
};
use crate::{
    files::{self, text},
    pool::URGENT,
    toolchain::{Environment, Torch},
};

const CAPTURE: &str = include_str!("../../python/capture.py");
const WATCH: &str = include_str!("../../python/watch.py");
const STAND_IN: &str = include_str!("../../python/standin.py");

/// What `capture.py` writes.
#[derive(Deserialize)]
struct Capture {
    artifacts: Vec<Artifact>,
    hipified: BTreeMap<PathBuf, PathBuf>,
    failure: Option<Failure>,
}

/// What `watch.py` writes.
#[derive(Deserialize)]
struct Watched {
    looks: Option<Looks>,
    absent: Vec<PathBuf>,
    listed: Vec<PathBuf>,
}

#[derive(Deserialize)]
struct Failure {
    message: String,
    ours: bool,
    file: Option<PathBuf>,
    line: Option<u32>,
}

impl Job<'_> {
    /// Runs the script `setup` with these further variables.
    pub(super) fn capture(
        &mut self,
        setup: &Path,
        variables: &[(&str, String)],
    ) -> Result<Plan, Stop> {
        if let Some(packaged) = &self.toolchain.packaged {
            return self.capture_script(packaged).and_then(with_every_link);
        }
        let (script, result) = (self.folder.join("capture.py"), self.folder.join("capture.json"));
        files::create(&script, CAPTURE)?;
        let programs = self.virtual_environment(&self.folder.join("venv"))?;
        let mut command = Command::new(programs.join("python"));
        let (watch, looks) = (self.folder.join("watch.py"), self.folder.join("looks.json"));
        files::create(&watch, WATCH)?;
        let folders: Vec<_> = self.folders_of_build().iter().map(|(_, at)| text(at)).collect();
        command.arg(watch).arg(&looks).arg(serde_json::to_string(&folders)?);
        command.arg(&script).arg(&result).arg(self.folder.join("out")).arg(setup);
        command.current_dir(self.project()).env_clear().envs(self.python_environment(&programs)?);
        command.envs(variables.iter().cloned());
        let limit = self.limit();
        let finished = self.shared.pool.run(URGENT, &mut command, limit);
        self.looks = None;
        let finished = finished.map_err(|error| error.context("setup.py did not finish"))?;
        self.write_log("$ python setup.py build_ext", &finished.output);

        let Some(json) = fs::read(&result).ok().filter(|_| finished.succeeded()) else {
            return Err(Stop::Error(format!("setup.py ended abruptly: {}", finished.tail())));
        };
        let capture: Capture = serde_json::from_slice(&json)?;
        let watched: Watched = serde_json::from_slice(&fs::read(looks)?)?;
        self.looks = watched.looks;
        self.check_looked_for(&watched.absent)?;
        self.check_listed(&watched.listed)?;
        self.places.set_hipified(capture.hipified);
        if let Some(failure) = capture.failure {
            self.check_not_found(&failure.message)?;
            return Err(self.setup_failed(failure));
        }

        let plan = with_every_link(Plan { artifacts: capture.artifacts })?;
        if plan.artifacts.is_empty() {
            return Err(Stop::Error("setup.py builds no extension through setuptools".into()));
        }
        if let Some(gpu) = self.toolchain.gpu.as_ref().filter(|_| !plan.uses_gpu()) {
            return Err(Stop::Error(format!(
                "setup.py builds only CPU extensions, so nothing was checked against {}; if it \
                 needs a variable such as FORCE_CUDA, give that with --env, and if it has no GPU \
                 code, use --cuda none",
                gpu.axis
            )));
        }
        Ok(plan)
    }

    fn setup_failed(&mut self, failure: Failure) -> Stop {
        let message = self.places.shorten(&failure.message);
        if failure.ours {
            let hint = match message.starts_with("ModuleNotFoundError")
                && !message.contains("'torch")
            {
                true if self.toolchain.packaged.is_some() => {
                    "; list its package in `host`, or name it with --requires if PyTorch brings it"
                }
                true => "; name its package with --requires",
                false => "",
            };
            return Stop::Error(format!("setup.py cannot run here: {message}{hint}"));
        }
        let mut diagnostic = Diagnostic::new(Severity::Error, &message);
        if let Some(file) = &failure.file {
            self.places.locate(&mut diagnostic, file, failure.line);
        }
        self.diagnose(diagnostic);
        Stop::Fail(format!("setup.py stopped with {message}"))
    }

    /// Makes a throwaway virtual environment, in which pip can neither add to the toolchain nor
    /// take from it, and returns its folder of programs.
    fn virtual_environment(&self, root: &Path) -> Result<PathBuf> {
        let (python, programs) = (self.toolchain.python(), root.join("bin"));
        let home = text(python.parent().unwrap_or(&python));
        let settings = format!("home = {home}\ninclude-system-site-packages = true\n");
        files::create(&programs.with_file_name("pyvenv.cfg"), settings)?;
        let series = self.cell.python.truncated(2).to_string();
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
        let mut environment = self.environment();
        let site = self.folder.join("site");
        let path: Vec<_> =
            [&site].into_iter().chain(&self.toolchain.requirements).map(|p| text(p)).collect();
        let mut variables = vec![
            ("PATH", format!("{}:{}", text(programs), environment["PATH"])),
            ("PYTHONPATH", path.join(":")),
        ];
        variables.extend(self.python_variables(&site)?);
        environment.extend(variables.into_iter().map(|(name, value)| (name.to_owned(), value)));
        environment.extend(self.named_architectures());
        Ok(environment)
    }

    /// What any Python of a build is told. The stand-in for PyTorch is installed in `site`.
    fn python_variables(&self, site: &Path) -> Result<Vec<(&'static str, String)>> {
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
        if let Some(torch) = &self.toolchain.torch {
            files::create(&site.join("torch/__init__.py"), STAND_IN)?;
            let metadata =
                format!("Metadata-Version: 2.1\nName: torch\nVersion: {}\n", torch.version);
            files::create(
                &site.join(format!("torch-{}.dist-info/METADATA", torch.version)),
                metadata,
            )?;
            variables.push(("KERNEL_MATRIX_MACHINE", self.machine(torch, site)?));
        }
        Ok(variables)
    }

    /// The variable that gives PyTorch the architectures that the user named.
    fn named_architectures(&self) -> Option<(String, String)> {
        let nvidia = self.cell.arch.first()?.is_nvidia();
        let name = if nvidia { "TORCH_CUDA_ARCH_LIST" } else { "PYTORCH_ROCM_ARCH" };
        let list: Vec<_> = self.cell.arch.iter().map(Arch::for_torch).collect();
        Some((name.to_owned(), list.join(";")))
    }

    /// The machine that the stand-in for PyTorch presents.
    fn machine(&self, torch: &Torch, site: &Path) -> Result<String> {
        let on = |axis| {
            self.toolchain.gpu.as_ref().filter(|gpu| gpu.axis == axis).map(|gpu| &gpu.version)
        };
        let cards = self.cell.architectures();
        let cards: Vec<_> = cards.iter().map(|arch| arch.to_string().replace("+PTX", "")).collect();
        let packaged = self.toolchain.packaged.is_some();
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
fn with_every_link(plan: Plan) -> Result<Plan, Stop> {
    let links = |artifact: &&Artifact| artifact.steps.last().is_some_and(|s| s.source.is_none());
    match plan.artifacts.iter().find(|artifact| !links(artifact)) {
        Some(unseen) => {
            Err(Stop::Error(format!("the commands that build {} were not seen", unseen.name)))
        }
        None => Ok(plan),
    }
}
