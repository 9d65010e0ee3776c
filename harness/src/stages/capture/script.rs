//! The setup stage of a recipe: its own script runs, in the environment that conda's tools give it.

use std::{fmt::Write as _, path::Path, process::Command};

use anyhow::Result;
use kernel_matrix_cells::feedstock::placeholder;

use super::{CAPTURE, Job, Plan, Stop};
use crate::{
    files::{self, text},
    pool::URGENT,
    process::shell_line,
    subject::copy_tree,
    toolchain::{Environment, Packaged, Prefixes},
};

const INTERCEPT: &str = include_str!("../../../python/intercept.py");
const PROLOGUE: &str = include_str!("prologue.sh");
/// Build systems whose commands are not captured.
const NOT_FOLLOWED: [&str; 4] = ["cmake", "meson", "bazel", "cargo"];

impl Job<'_> {
    pub(super) fn capture_script(&mut self, packaged: &Packaged) -> Result<Plan, Stop> {
        if text(&self.folder).contains(char::is_whitespace) {
            return Err(Stop::Error(
                "conda's compiler flags cannot name a folder with a space; move the cache with KERNEL_MATRIX_HOME".into(),
            ));
        }
        let (prefixes, records) =
            (Prefixes::in_folder(&self.folder, &self.cell.python), self.folder.join("records"));
        self.shared.pool.install(|| prefixes.fill(self.toolchain, packaged, &self.cell.python))?;
        let (cache, out) = (self.shared.store.home.root(), Some(self.shared.out));
        copy_tree(&packaged.recipe_folder, &self.folder.join("recipe"), cache, out)?;
        self.install_programs(&prefixes)?;
        files::clear(&records)?;

        let folders = self.folders(&prefixes);
        let script = self.folder.join("script.sh");
        files::create(
            &script,
            whole_script(packaged, &folders, &self.shared.subject.config.build.env),
        )?;
        let mut command = Command::new("bash");
        command.arg(&script).current_dir(self.sources()).env_clear();
        command.envs(self.script_environment(packaged, &prefixes, &records)?).envs(folders);
        let limit = self.limit();
        let finished = self.shared.pool.run(URGENT, &mut command, limit);
        let finished =
            finished.map_err(|error| error.context("the build script did not finish"))?;
        self.write_log(&format!("$ bash {}", text(&script)), &finished.output);
        self.read_records(&records, &finished)
    }

    /// The host's Python, which reports to `intercept.py`, and stand-ins for other build systems.
    fn install_programs(&self, prefixes: &Prefixes) -> Result<()> {
        let programs = self.virtual_environment(&prefixes.host)?;
        files::create(&self.folder.join("capture.py"), CAPTURE)?;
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
            ("SRC_DIR", text(&self.sources())),
            ("RECIPE_DIR", text(&self.folder.join("recipe"))),
            ("SP_DIR", text(&prefixes.site)),
            ("STDLIB_DIR", text(library)),
            ("PYTHON", text(&prefixes.host.join("bin/python"))),
        ]
    }

    fn script_environment(
        &self,
        packaged: &Packaged,
        prefixes: &Prefixes,
        records: &Path,
    ) -> Result<Environment> {
        let (build, host, scratch) =
            (text(&prefixes.build), text(&prefixes.host), text(&self.scratch()));
        let python = self.cell.python.truncated(2).to_string();
        let output = &packaged.output;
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
            ("SUBDIR", "linux-64"),
            ("target_platform", "linux-64"),
            ("build_platform", "linux-64"),
            ("host_platform", "linux-64"),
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
        variables.extend(self.python_variables(&prefixes.site)?);
        variables
            .extend(self.toolchain.requirements.iter().map(|folder| ("PYTHONPATH", text(folder))));
        variables.extend(packaged.variables.clone());
        Ok(variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
    }
}

/// The recipe's variables, the activation of its compilers, and its script, in conda-build's order.
fn whole_script(packaged: &Packaged, folders: &[(&str, String)], users: &Environment) -> String {
    let mut script = String::new();
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    // Writing to a string cannot fail.
    for (name, value) in packaged.output.variables.iter().filter(|(name, _)| is_name(name)) {
        let _ = writeln!(script, "export {name}=\"{value}\"");
    }
    for activation in &packaged.activation {
        let _ = writeln!(script, "source {} >/dev/null", shell_line([text(activation)]));
    }
    for (name, value) in users {
        let _ = writeln!(script, "export {}", shell_line([format!("{name}={value}")]));
    }
    let _ = write!(script, "{PROLOGUE}\n{}\n", packaged.output.script);
    folders.iter().fold(script, |script, (name, folder)| script.replace(&placeholder(name), folder))
}
