//! The build of a recipe: its own script runs, in the environment that conda's tools give it.

mod faults;

use std::fmt::Write as _;

use anyhow::Result;
use kernel_matrix_cells::{Platform, feedstock::placeholder};
use lazy_regex::regex_is_match;

use super::{Built, Frontend, pip, step};
use crate::{
    cell::{Findings, Outcome, Workspace, python},
    compile::{Builder, shim},
    subject::copy_tree,
    sys::{
        failure_classifier,
        files::{self, text},
        process::shell_line,
        stop::Stop,
    },
    toolchain::{
        Environment,
        conda_build::{CondaBuildEnv, Prefixes},
    },
};

pub(crate) struct Recipe(pub(crate) CondaBuildEnv);

impl Frontend for Recipe {
    fn build(&self, builder: &Builder<'_>) -> Outcome<Built> {
        Outcome::of(|findings| run_script(builder, &self.0, findings))
    }

    fn explain(&self, reason: String, findings: &mut Findings) -> Stop {
        faults::with_missing_files(&self.0, reason, findings)
    }
}

fn run_script(
    builder: &Builder<'_>,
    conda: &CondaBuildEnv,
    findings: &mut Findings,
) -> Result<Built, Stop> {
    let workspace = builder.workspace;
    let prefixes = Prefixes::in_folder(&workspace.folder, &workspace.cell.python);
    workspace.pool.install(|| prefixes.fill(workspace.toolchain, conda, &workspace.cell.python))?;
    let (cache, out) = (workspace.store.home.root(), Some(workspace.out));
    copy_tree(&conda.recipe_folder, &workspace.folder.join("recipe"), cache, out)?;
    python::create_environment_at(workspace, &prefixes.host)?;
    for (name, path) in files::entries(&prefixes.build.join("bin")) {
        if regex_is_match!(r"-(gcc|g\+\+|cc|c\+\+)$", &name) {
            shim::install(&path, &fs_err::read_link(&path)?, &workspace.folder)?;
        }
    }

    let folders = folders(workspace, &prefixes);
    let script = workspace.folder.join("script.sh");
    files::create(&script, whole_script(conda, &folders, &workspace.subject.config.build.env))?;
    let mut environment = script_environment(workspace, conda, &prefixes);
    environment.extend(folders.into_iter().map(|(name, value)| (name.to_owned(), value)));
    let mut command = workspace.command("bash")?;
    command.arg(&script).current_dir(workspace.sources()).envs(&environment);
    step::run(builder, "the build script", &mut command, findings)?;

    let mut built = pip::installed(workspace, &prefixes.site)?;
    if !conda.left_out.is_empty() {
        built.may_lack = Some(|_| true);
    } else if workspace.toolchain.torch.is_some() {
        built.may_lack = Some(failure_classifier::is_unbundled_symbol);
    }
    Ok(Built { python: prefixes.host.join("bin/python"), environment, ..built })
}

/// The variables that a recipe may also name in its Jinja.
fn folders(workspace: &Workspace<'_>, prefixes: &Prefixes) -> Vec<(&'static str, String)> {
    let library = prefixes.site.parent().unwrap_or(&prefixes.site);
    vec![
        ("PREFIX", text(&prefixes.host)),
        ("BUILD_PREFIX", text(&prefixes.build)),
        ("SRC_DIR", text(&workspace.sources())),
        ("RECIPE_DIR", text(&workspace.folder.join("recipe"))),
        ("SP_DIR", text(&prefixes.site)),
        ("STDLIB_DIR", text(library)),
        ("PYTHON", text(&prefixes.host.join("bin/python"))),
    ]
}

fn script_environment(
    workspace: &Workspace<'_>,
    conda: &CondaBuildEnv,
    prefixes: &Prefixes,
) -> Environment {
    let (build, host, scratch) =
        (text(&prefixes.build), text(&prefixes.host), text(&workspace.scratch()));
    let python = workspace.cell.python.truncated(2).to_string();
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
    ];
    variables.extend(fixed.map(|(name, value)| (name, value.to_owned())));
    variables.extend(conda.variables.clone());
    let mut environment = workspace.build_variables();
    environment.extend(variables.into_iter().map(|(name, value)| (name.to_owned(), value)));
    environment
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
    let _ = write!(script, "set -e\n{}\n", conda.output.script);
    folders.iter().fold(script, |script, (name, folder)| script.replace(&placeholder(name), folder))
}
