//! The setup stage of a recipe: its own script runs, in the environment that conda's tools give it.

mod faults;
mod records;

use std::{
    fmt::Write as _,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use kernel_matrix_cells::{Platform, feedstock::placeholder};

use super::{
    Frontend,
    setup_py::{CAPTURE, Recorder, with_every_link},
};
use crate::{
    cell::{Findings, Outcome, Workspace},
    compile::plan::{Plan, Step},
    subject::copy_tree,
    sys::{
        failure_classifier,
        files::{self, text},
        pool::URGENT,
        process::{self, shell_line},
        stop::Stop,
    },
    toolchain::{
        Environment,
        conda_build::{CondaBuildEnv, Prefixes},
    },
};

const INTERCEPT: &str = include_str!("../../../python/intercept.py");
const PROLOGUE: &str = include_str!("prologue.sh");
/// Build systems whose commands are not captured.
const NOT_FOLLOWED: [&str; 4] = ["cmake", "meson", "bazel", "cargo"];

pub(crate) struct Recipe(pub(crate) CondaBuildEnv);

impl Frontend for Recipe {
    fn plan(&self, workspace: &Workspace<'_>) -> Outcome<Plan> {
        Outcome::of(|findings| {
            let mut plan =
                with_every_link(Recorder { workspace, findings }.capture_script(&self.0)?)?;
            if !self.0.left_out.is_empty() {
                plan.may_lack = Some(|_| true);
            } else if workspace.toolchain.torch.is_some() {
                plan.may_lack = Some(failure_classifier::is_unbundled_symbol);
            }
            Ok(plan)
        })
    }

    /// The nvcc of the build prefix, or a link or wrapper that leads to the cell's gcc.
    fn leads_to_compiler(&self, workspace: &Workspace<'_>, program: &Path, step: &Step) -> bool {
        if !files::normalize(program).starts_with(&workspace.folder) {
            return false;
        }
        let prefix = Prefixes::in_folder(&workspace.folder, &workspace.cell.python).build;
        let real = |path: &Path| path.canonicalize().ok();
        let runtime = |program: &Path| {
            let mut ask = Command::new(program);
            ask.arg("-print-libgcc-file-name").env_clear().envs(&step.env);
            real(process::run(&mut ask, workspace.limit()).ok()?.checked().ok()?.trim().as_ref())
        };
        let same = |a: Option<PathBuf>, b| a.is_some() && a == b;
        same(real(program), real(&prefix.join("bin/nvcc")))
            || same(runtime(program), runtime(workspace.toolchain.program("gcc").as_ref()))
    }

    fn explain(&self, reason: String, findings: &mut Findings) -> Stop {
        faults::with_missing_files(&self.0, reason, findings)
    }
}

impl Recorder<'_> {
    pub(super) fn capture_script(&mut self, conda: &CondaBuildEnv) -> Result<Plan, Stop> {
        if text(&self.workspace.folder).contains(char::is_whitespace) {
            return Err(Stop::Error(
                "conda's compiler flags cannot name a folder with a space; move the cache with KERNEL_MATRIX_HOME".into(),
            ));
        }
        let (prefixes, records) = (
            Prefixes::in_folder(&self.workspace.folder, &self.workspace.cell.python),
            self.workspace.folder.join("records"),
        );
        self.workspace.pool.install(|| {
            prefixes.fill(self.workspace.toolchain, conda, &self.workspace.cell.python)
        })?;
        let (cache, out) = (self.workspace.store.home.root(), Some(self.workspace.out));
        copy_tree(&conda.recipe_folder, &self.workspace.folder.join("recipe"), cache, out)?;
        self.install_programs(&prefixes)?;
        files::clear(&records)?;

        let folders = self.folders(&prefixes);
        let script = self.workspace.folder.join("script.sh");
        files::create(
            &script,
            whole_script(conda, &folders, &self.workspace.subject.config.build.env),
        )?;
        let mut command = Command::new("bash");
        command.arg(&script).current_dir(self.workspace.sources()).env_clear();
        command.envs(self.script_environment(conda, &prefixes, &records)?).envs(folders);
        let limit = self.workspace.limit();
        let finished = self.workspace.pool.run(URGENT, &mut command, limit);
        let finished =
            finished.map_err(|error| error.context("the build script did not finish"))?;
        self.findings.write_log(&format!("$ bash {}", text(&script)), &finished.output);
        self.read_records(&records, &finished)
    }

    /// The host's Python, which reports to `intercept.py`, and stand-ins for other build systems.
    fn install_programs(&self, prefixes: &Prefixes) -> Result<()> {
        let programs = self.virtual_environment(&prefixes.host)?;
        files::create(&self.workspace.folder.join("capture.py"), CAPTURE)?;
        files::create(&prefixes.site.join("sitecustomize.py"), INTERCEPT)?;
        let program = |path: &Path, body: &str| {
            files::remove(path)?;
            files::create(path, format!("#!/bin/sh\n{body}\n"))?;
            files::set_mode(path, 0o755)
        };
        program(&programs.join("pyproject-build"), r#"exec "$PYTHON" -m build "$@""#)?;
        program(&programs.join("uv"), r#"exec "$PYTHON" -m "$@""#)?;
        NOT_FOLLOWED.iter().try_for_each(|name| {
            let gap = format!("it runs {name}, and only builds through setuptools are followed");
            let body =
                format!("echo '{gap}' | tee -a \"$KERNEL_MATRIX_RECORDS/gaps\" >&2\nexit 127");
            program(&prefixes.build.join("bin").join(name), &body)
        })
    }

    /// The variables that a recipe may also name in its Jinja.
    fn folders(&self, prefixes: &Prefixes) -> Vec<(&'static str, String)> {
        let library = prefixes.site.parent().unwrap_or(&prefixes.site);
        vec![
            ("PREFIX", text(&prefixes.host)),
            ("BUILD_PREFIX", text(&prefixes.build)),
            ("SRC_DIR", text(&self.workspace.sources())),
            ("RECIPE_DIR", text(&self.workspace.folder.join("recipe"))),
            ("SP_DIR", text(&prefixes.site)),
            ("STDLIB_DIR", text(library)),
            ("PYTHON", text(&prefixes.host.join("bin/python"))),
        ]
    }

    fn script_environment(
        &self,
        conda: &CondaBuildEnv,
        prefixes: &Prefixes,
        records: &Path,
    ) -> Result<Environment> {
        let (build, host, scratch) =
            (text(&prefixes.build), text(&prefixes.host), text(&self.workspace.scratch()));
        let python = self.workspace.cell.python.truncated(2).to_string();
        let output = &conda.output;
        let fixed = [
            ("CONDA_BUILD", "1"),
            ("CONDA_BUILD_STATE", "BUILD"),
            ("CPU_COUNT", "1"),
            ("ARCH", "64"),
            ("PY3K", "1"),
            ("SHLIB_EXT", ".so"),
            ("PKG_BUILDNUM", "0"),
            ("PKG_HASH", "0000000"),
            ("PKG_BUILD_STRING", "0"),
            ("SUBDIR", Platform::TARGET.conda_subdir),
            ("target_platform", Platform::TARGET.conda_subdir),
            ("build_platform", Platform::TARGET.conda_subdir),
            ("host_platform", Platform::TARGET.conda_subdir),
            ("LC_ALL", "C"),
        ];
        let mut variables = vec![
            ("PATH", format!("{build}/bin:{host}/bin:/usr/bin:/bin")),
            ("CONDA_PREFIX", build),
            ("PKG_CONFIG_PATH", format!("{host}/lib/pkgconfig")),
            ("HOME", scratch.clone()),
            ("TMPDIR", scratch),
            ("PKG_NAME", output.name.clone()),
            ("PKG_VERSION", output.version.clone()),
            ("CONDA_PY", python.replace('.', "")),
            ("PY_VER", python),
            ("KERNEL_MATRIX_RECORDS", text(records)),
            (
                "KERNEL_MATRIX_OVERRIDES",
                serde_json::to_string(&Environment::from_iter(self.named_architectures()))?,
            ),
        ];
        variables.extend(fixed.map(|(name, value)| (name, value.to_owned())));
        variables.extend(self.python_variables(&prefixes.site, true)?);
        variables.extend(
            self.workspace.toolchain.requirements.iter().map(|folder| ("PYTHONPATH", text(folder))),
        );
        variables.extend(conda.variables.clone());
        Ok(variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
    }
}

/// The recipe's variables, the activation of its compilers, and its script, in conda-build's order.
fn whole_script(conda: &CondaBuildEnv, folders: &[(&str, String)], users: &Environment) -> String {
    let mut script = String::new();
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    // Writing to a string cannot fail.
    for (name, value) in conda.output.variables.iter().filter(|(name, _)| is_name(name)) {
        let _ = writeln!(script, "export {name}=\"{value}\"");
    }
    for activation in &conda.activation {
        let _ = writeln!(script, "source {} >/dev/null", shell_line([text(activation)]));
    }
    for (name, value) in users {
        let _ = writeln!(script, "export {}", shell_line([format!("{name}={value}")]));
    }
    let _ = write!(script, "{PROLOGUE}\n{}\n", conda.output.script);
    folders.iter().fold(script, |script, (name, folder)| script.replace(&placeholder(name), folder))
}
