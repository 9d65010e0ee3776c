//! The build of a recipe: its own script runs, in the environment that conda's tools give it.

mod faults;
mod installed;
mod script;

use std::process::Command;

use anyhow::Result;
use fs_err as fs;

use super::{Built, Frontend, step};
use crate::{
    cell::{Findings, Outcome, Workspace, python},
    compile::{Builder, shim},
    subject::copy_tree,
    sys::{
        failure_classifier,
        files::{self, text},
        stop::Stop,
    },
    toolchain::conda_build::{CondaBuildEnv, Prefixes},
};

const SITE: &str = include_str!("../../../python/recipe_site.py");
const CMAKE: &str = include_str!("cmake.sh");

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
    if text(&workspace.folder).contains(char::is_whitespace) {
        return Err(Stop::Error(
            "conda's compiler flags cannot name a folder with a space; move the cache with \
             KERNEL_MATRIX_HOME"
                .to_owned(),
        ));
    }
    let prefixes = lay_out(workspace, conda)?;
    let before = installed::files_in(&prefixes.host);
    if let Some((name, list)) = workspace.named_architectures() {
        findings.partial(format!(
            "--arch set {name} to {list}, so the recipe's own list was not checked"
        ));
    }

    let file = workspace.folder.join("script.sh");
    files::create(&file, script::whole(workspace, conda, &prefixes))?;
    let environment = script::environment(workspace, conda, &prefixes);
    // The prefixes have links into the store.
    let (mut command, store) = (Command::new("bash"), workspace.store.home.toolchains());
    workspace.sandbox().confine_read_only(command.env_clear(), &store)?;
    command.arg(file).current_dir(workspace.sources()).envs(&environment);
    step::run(builder, "the build script", &mut command, findings)
        .map_err(|stop| faults::of_script(conda, stop, findings))?;

    let mut built = installed::since(&before, builder, &prefixes, findings)?;
    if !conda.left_out.is_empty() {
        built.may_lack = Some(|_| true);
    } else if workspace.toolchain.torch.is_some() {
        built.may_lack = Some(failure_classifier::is_unbundled_symbol);
    }
    Ok(Built { python: prefixes.python(), environment, ..built })
}

/// Makes the two prefixes and a copy of the recipe's folder.
fn lay_out(workspace: &Workspace<'_>, conda: &CondaBuildEnv) -> Result<Prefixes> {
    let (folder, toolchain) = (&workspace.folder, workspace.toolchain);
    let prefixes = Prefixes::in_folder(folder, &workspace.cell.python);
    workspace.pool.install(|| prefixes.fill(toolchain, conda))?;
    for (path, real) in prefixes.compilers(toolchain, conda) {
        shim::install(&path, &real, folder)?;
    }
    let cmake = prefixes.build.join("bin/cmake");
    if cmake.exists() && workspace.named_architectures().is_some() {
        files::symlink(fs::read_link(&cmake)?, &prefixes.build.join("libexec/cmake"))?;
        files::remove(&cmake)?;
        files::create(&cmake, CMAKE)?;
        files::set_mode(&cmake, 0o755)?;
    }
    python::create_environment_at(workspace, &prefixes.host)?;
    files::create(&prefixes.site.join("sitecustomize.py"), SITE)?;
    let (cache, out) = (workspace.store.home.root(), Some(workspace.out));
    copy_tree(&conda.recipe_folder, &folder.join("recipe"), cache, out)?;
    Ok(prefixes)
}
