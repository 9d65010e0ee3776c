//! A recipe's script, and the variables that conda's tools give it.

use std::fmt::Write as _;

use kernel_matrix_cells::{Arch, Platform, feedstock::placeholder};

use crate::{
    cell::Workspace,
    sys::{files::text, process::shell_line},
    toolchain::{
        Environment,
        conda_build::{CondaBuildEnv, Prefixes},
    },
};

/// Older compiler packages name a file of settings that today's Pythons do not have.
const PROLOGUE: &str = "\"$PYTHON\" -S -c 'import sysconfig; sysconfig.get_config_vars()' \
                        2>/dev/null || unset _CONDA_PYTHON_SYSCONFIGDATA_NAME\nset -e";

/// The recipe's variables, the activation of its compilers, and its script, in conda-build's order.
pub(super) fn whole(
    workspace: &Workspace<'_>,
    conda: &CondaBuildEnv,
    prefixes: &Prefixes,
) -> String {
    let mut script = String::new();
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    // Writing to a string cannot fail.
    for (name, value) in conda.output.variables.iter().filter(|(name, _)| is_name(name)) {
        let _ = writeln!(script, "export {name}=\"{value}\"");
    }
    for activation in &conda.activation {
        let _ = writeln!(script, "source {} >/dev/null", shell_line([text(activation)]));
    }
    let users = workspace.subject.config.build.env.clone();
    for (name, value) in users.into_iter().chain(workspace.named_architectures()) {
        let _ = writeln!(script, "export {}", shell_line([format!("{name}={value}")]));
    }
    let _ = write!(script, "{PROLOGUE}\n{}\n", conda.output.script);
    let folders = folders(workspace, prefixes).into_iter();
    folders.fold(script, |script, (name, folder)| script.replace(&placeholder(name), &folder))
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
        ("PYTHON", text(&prefixes.python())),
    ]
}

pub(super) fn environment(
    workspace: &Workspace<'_>,
    conda: &CondaBuildEnv,
    prefixes: &Prefixes,
) -> Environment {
    let (build, host, output) = (text(&prefixes.build), text(&prefixes.host), &conda.output);
    let python = workspace.cell.python.truncated(2).to_string();
    let fixed = [
        ("CONDA_BUILD", "1"),
        ("CONDA_BUILD_STATE", "BUILD"),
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
        // pip takes this for the value of `build_isolation`.
        ("PIP_NO_BUILD_ISOLATION", "False"),
        ("PIP_NO_DEPENDENCIES", "True"),
        ("PIP_IGNORE_INSTALLED", "True"),
    ];
    let mut variables = vec![
        ("CONDA_PREFIX", build),
        ("CPU_COUNT", workspace.pool.size.to_string()),
        ("PKG_CONFIG_PATH", format!("{host}/lib/pkgconfig")),
        ("PKG_NAME", output.name.clone()),
        ("PKG_VERSION", output.version.clone()),
        ("CONDA_PY", python.replace('.', "")),
        ("PY_VER", python),
        // With `--system`, uv would pass over a virtual environment for the machine's Python.
        ("UV_PYTHON", text(&prefixes.python())),
    ];
    variables.extend(fixed.map(|(name, value)| (name, value.to_owned())));
    variables.extend(folders(workspace, prefixes));
    if let Some((_, list)) = workspace.named_architectures() {
        let for_cmake: Vec<_> = workspace.cell.arch.iter().map(for_cmake).collect();
        variables.push(("KERNEL_MATRIX_ARCH_LIST", list));
        variables.push(("KERNEL_MATRIX_CUDAARCHS", for_cmake.join(";")));
    }

    let mut environment = workspace.build_variables();
    if let Some(version) = environment.get_mut("SETUPTOOLS_SCM_PRETEND_VERSION") {
        version.clone_from(&output.version);
    }
    environment.extend(conda.environment(workspace.toolchain, prefixes, &workspace.scratch()));
    environment.extend(variables.into_iter().map(|(name, value)| (name.to_owned(), value)));
    environment
}

fn for_cmake(arch: &Arch) -> String {
    let name = arch.for_torch().replace('.', "");
    name.strip_suffix("+PTX").map_or(format!("{name}-real"), str::to_owned)
}
