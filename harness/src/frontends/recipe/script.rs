//! A recipe's script, and the variables that conda's tools give it.

use std::{
    fmt::Write as _,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use kernel_matrix_cells::{
    Arch, Platform,
    feedstock::{Output, placeholder},
    results::{Diagnostic, Severity},
};
use lazy_regex::regex_is_match;
use rattler_conda_types::Subdir;
use rattler_shell::{
    activation::{ActivationVariables, Activator, PathModificationBehavior},
    shell::Bash,
};

use super::prefix::Prefix;
use crate::{
    cell::{PrefixPath, Workspace},
    sys::{
        files::{self, text},
        process::shell_line,
    },
    toolchain::{Environment, conda_build::CondaBuildEnv},
};

/// In the cell's folder: the number of the line at which the last script stopped.
const FAILED_LINE: &str = "script.line";
const PRETENDED_VERSION: &str = "SETUPTOOLS_SCM_PRETEND_VERSION";

/// A script of `output`, in its prefixes.
pub(super) struct Script<'a> {
    pub(super) workspace: &'a Workspace<'a>,
    pub(super) conda: &'a CondaBuildEnv,
    pub(super) output: &'a Output,
    pub(super) host: &'a Prefix,
    pub(super) build: Option<&'a Prefix>,
    pub(super) is_test: bool,
}

pub(super) fn recipe_copy(workspace: &Workspace<'_>) -> PathBuf {
    workspace.folder.join("recipe")
}

/// Whether CI's image lacks a program, so that only a requirement can supply it.
pub(super) fn is_build_tool(name: &str) -> bool {
    regex_is_match!(
        r"^(.*-)?(g?make|cmake|ctest|ninja|meson|pkg-?conf(ig)?|gcc|g\+\+|cc|c\+\+|gfortran|clang(\+\+)?|nvcc|cargo|rustc|auto(conf|make|reconf)|swig|bison|flex)(-[\d.]+)?$",
        name
    )
}

impl Script<'_> {
    /// What runs `body` in `folder`, after the recipe's variables and the prefixes' activation.
    pub(super) fn command(&self, body: &str, folder: &Path) -> Result<Command> {
        let (workspace, mut script) = (self.workspace, String::new());
        let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let variables = match self.is_test {
            false => &self.output.variables,
            true => &self.output.packaging.test_variables,
        };
        for (name, value) in variables.iter().filter(|(name, _)| is_name(name)) {
            writeln!(script, "export {name}=\"{}\"", self.expand(value))?;
        }
        for prefix in [self.host].into_iter().chain(self.build) {
            let path_modification_behavior = PathModificationBehavior::Prepend;
            let variables =
                ActivationVariables { path_modification_behavior, ..Default::default() };
            let activator = Activator::from_path(&prefix.root, Bash::default(), Subdir::Linux64)?;
            let activation = activator.activation(variables)?.script.contents()?;
            // The compilers' activation writes to /tmp, and that refusal would explain any failure.
            let errors = if workspace.is_sandboxed { " 2>&1" } else { "" };
            writeln!(script, "{{\n{activation}\n}} >/dev/null{errors}")?;
        }
        let users = workspace.subject.config.build.env.clone();
        for (name, value) in users.into_iter().chain(workspace.named_architectures()) {
            writeln!(script, "export {}", shell_line([format!("{name}={value}")]))?;
        }
        let [outer, inner, line] =
            ["script.sh", "conda_build.sh", FAILED_LINE].map(|name| workspace.folder.join(name));
        let on_failure = format!("{{ echo $LINENO >{}; }} 2>/dev/null", shell_line([text(&line)]));
        writeln!(script, "trap {} ERR\nset -e", shell_line([on_failure]))?;
        writeln!(script, "source {}", shell_line([text(&inner)]))?;
        let body = self.expand(body) + "\n";
        workspace.sandbox().within(|| {
            files::remove(&line)?;
            files::create(&inner, body)?;
            files::create(&outer, script)
        })?;
        self.link_machines_programs()?;

        let mut command = workspace.command("/bin/bash")?;
        command.arg(outer).current_dir(folder).envs(self.environment()).env("SRC_DIR", folder);
        Ok(command)
    }

    /// Where `body` stopped, if it has just failed.
    pub(super) fn failed_line(&self, body: &str) -> Option<Diagnostic> {
        let number = std::fs::read_to_string(self.workspace.folder.join(FAILED_LINE)).ok()?;
        let number = number.trim().parse::<usize>().ok()?.checked_sub(1)?;
        let line = body.lines().nth(number)?.trim();
        let namesakes = body.lines().take(number).filter(|other| other.trim() == line).count();
        let shown = self.folders().into_iter().fold(line.to_owned(), |line, (name, _)| {
            line.replace(&placeholder(name), &format!("${name}"))
        });
        Some(self.diagnostic(format!("the script stopped at `{shown}`"), line, namesakes))
    }

    /// An error at the line of the recipe's files that ends with `text`, past `skipped` others.
    pub(super) fn diagnostic(&self, message: String, text: &str, skipped: usize) -> Diagnostic {
        let (mut diagnostic, folder) =
            (Diagnostic::new(Severity::Error, &message), &self.conda.recipe_folder);
        // What comes before the last of Jinja's values is written otherwise there.
        let ends = self.folders().into_iter().map(|(name, _)| placeholder(name));
        let text = ends.fold(text, |text, end| text.rsplit(&end).next().unwrap_or(text)).trim();
        let mut places = Vec::new();
        for (name, file) in files::entries(folder) {
            if !regex_is_match!(r"^(recipe|meta)\.yaml$|\.sh$", &name) || text.is_empty() {
                continue;
            }
            let contents = std::fs::read(file).unwrap_or_default();
            for (line, number) in String::from_utf8_lossy(&contents).lines().zip(1..) {
                let code =
                    line.split(" #").next().unwrap_or(line).trim_end_matches([' ', '"', '\'']);
                if line.trim_end().ends_with(text) || code.ends_with(text) {
                    places.push((name.clone(), number, line.trim_end().to_owned()));
                }
            }
        }
        if let Some((name, number, line)) = places.into_iter().nth(skipped) {
            let parent = folder.file_name().unwrap_or_default().display();
            diagnostic.file = Some(format!("{parent}/{name}"));
            (diagnostic.line, diagnostic.source) = (Some(number), Some(line));
        }
        diagnostic
    }

    /// `text` with the folders that the recipe's Jinja has named.
    pub(super) fn expand(&self, text: &str) -> String {
        let folders = self.folders().into_iter();
        folders.fold(text.to_owned(), |text, (name, at)| text.replace(&placeholder(name), &at))
    }

    fn folders(&self) -> Vec<(&'static str, String)> {
        let (workspace, host) = (self.workspace, self.host);
        let site = host.site.clone().unwrap_or_default();
        let absent = PrefixPath::Build.below(&workspace.folder);
        vec![
            ("PREFIX", text(&host.root)),
            ("BUILD_PREFIX", text(self.build.map_or(&absent, |build| &build.root))),
            ("SRC_DIR", text(&workspace.sources())),
            ("RECIPE_DIR", text(&recipe_copy(workspace))),
            ("SP_DIR", text(&site)),
            ("STDLIB_DIR", text(site.parent().unwrap_or(&site))),
            ("PYTHON", text(&host.python())),
        ]
    }

    fn machines_programs(&self) -> PathBuf {
        self.workspace.folder.join("machine")
    }

    /// A script finds this machine's programs, such as sed and git, but for those that CI lacks.
    fn link_machines_programs(&self) -> Result<()> {
        let folder = self.machines_programs();
        if folder.exists() {
            return Ok(());
        }
        for (name, program) in
            ["/usr/bin", "/bin"].iter().flat_map(|at| files::entries(at.as_ref()))
        {
            if !folder.join(&name).is_symlink() && !is_build_tool(&name) {
                files::symlink(program, &folder.join(name))?;
            }
        }
        Ok(())
    }

    pub(super) fn environment(&self) -> Environment {
        let (workspace, output, host) = (self.workspace, self.output, text(&self.host.root));
        let python = workspace.cell.python.truncated(2).to_string();
        let fixed = [
            ("CONDA_BUILD", "1"),
            ("CONDA_BUILD_STATE", if self.is_test { "TEST" } else { "BUILD" }),
            ("ARCH", "64"),
            ("PY3K", "1"),
            ("CMAKE_GENERATOR", "Unix Makefiles"),
            ("SHLIB_EXT", ".so"),
            ("PKG_HASH", "0000000"),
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
            ("PATH", text(&self.machines_programs())),
            ("CPU_COUNT", workspace.pool.size.to_string()),
            ("PKG_CONFIG_PATH", format!("{host}/lib/pkgconfig")),
            ("PKG_NAME", output.name.clone()),
            ("PKG_VERSION", output.version.clone()),
            ("PKG_BUILDNUM", output.packaging.build_number.to_string()),
            ("PKG_BUILD_STRING", output.packaging.build_string.clone()),
            ("CONDA_PY", python.replace('.', "")),
            ("PY_VER", python),
        ];
        variables.extend(fixed.map(|(name, value)| (name, value.to_owned())));
        variables.extend(self.folders());
        let stand_ins =
            [self.host].into_iter().chain(self.build).find_map(|at| at.stand_ins.as_ref());
        variables.extend(stand_ins.map(|folder| ("LD_LIBRARY_PATH", text(folder))));
        if let Some((_, list)) = workspace.named_architectures() {
            let for_cmake: Vec<_> = workspace.cell.arch.iter().map(for_cmake).collect();
            variables.push(("KERNEL_MATRIX_ARCH_LIST", list));
            variables.push(("KERNEL_MATRIX_CUDAARCHS", for_cmake.join(";")));
        }

        let mut environment = workspace.build_variables();
        if self.is_test {
            // A test may have pip install what conda-forge lacks.
            variables.retain(|(name, _)| !name.starts_with("PIP_"));
            let is_offline = !workspace.subject.config.build.network;
            environment.retain(|name, _| !name.starts_with("PIP_NO_") || is_offline);
        }
        // The prefixes are the cell's own.
        environment.remove("PYTHONDONTWRITEBYTECODE");
        // A folder in place of a source distribution has no record of its version.
        let is_replaced = workspace.subject.arguments.iter().any(|word| word == "--source");
        if environment.remove(PRETENDED_VERSION).is_some() && is_replaced {
            environment.insert(PRETENDED_VERSION.to_owned(), output.version.clone());
        }
        environment.extend(self.conda.environment(workspace.toolchain, &workspace.scratch()));
        environment.extend(variables.into_iter().map(|(name, value)| (name.to_owned(), value)));
        environment
    }
}

fn for_cmake(arch: &Arch) -> String {
    let name = arch.for_torch().replace('.', "");
    name.strip_suffix("+PTX").map_or(format!("{name}-real"), str::to_owned)
}
