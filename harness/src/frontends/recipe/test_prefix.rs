//! The environment in which a recipe's test runs.

use std::{path::PathBuf, process::Command};

use anyhow::Result;
use fs_err as fs;
use kernel_matrix_cells::{Platform, feedstock::RecipeTest, results::Diagnostic};

use super::{
    package::{Package, copy_each, matches},
    prefix::Prefix,
    script::{self, Script},
};
use crate::{
    cell::{PrefixPath, Workspace},
    frontends::binaries::is_loadable,
    sys::{elf, files},
    toolchain::conda_build::specs,
};

const DRIVER: &str = "libcuda.so.1";

/// `$PREFIX`, with the package and what one test requires.
pub(crate) struct TestPrefix<'a> {
    package: &'a Package,
    workspace: &'a Workspace<'a>,
    prefix: Prefix,
    /// The test's own `build` requirements.
    build: Option<Prefix>,
    /// The emulated GPU's driver.
    driver: Option<PathBuf>,
    /// Whether a binary of the recipe's does not load on a machine without a driver.
    pub(crate) links_driver: bool,
}

impl<'a> TestPrefix<'a> {
    /// Makes the prefixes anew for `test`, or gives the solver's account of why it cannot.
    pub(crate) fn make(
        workspace: &'a Workspace<'a>,
        package: &'a Package,
        test: &RecipeTest,
    ) -> Result<Result<Self, String>> {
        let (conda, output) = (&package.conda, &package.conda.last().output);
        let run = [specs(&test.requires), vec![output.name.clone()]].concat();
        let names_python =
            test.requires.iter().any(|one| one.name == "python" && one.to_string() != "python");
        let solver = match names_python && output.packaging.suits_any_python {
            true => &conda.solver.with_any_python(),
            false => &conda.solver,
        };
        let solved = match solver.solve_for_test(workspace.store, "test", run)? {
            Ok(solved) => solved,
            Err(unsolvable) => return Ok(Err(unsolvable.why)),
        };
        // The package may remember a path in the build's prefixes, which CI has removed by now.
        files::remove_each(&workspace.folder, &PrefixPath::FOLDERS)?;
        let path =
            if output.packaging.is_conda_build { PrefixPath::LongTest } else { PrefixPath::Test };
        let prefix = Prefix::make(workspace, path, &solved, &package.staged)?;
        let mut build = None;
        if !test.build.is_empty() {
            let solved =
                match conda.solver.solve_for_test(workspace.store, "build", specs(&test.build))? {
                    Ok(solved) => solved,
                    Err(unsolvable) => return Ok(Err(unsolvable.why)),
                };
            build = Some(Prefix::make(workspace, PrefixPath::TestBuild, &solved, &package.staged)?);
        }

        let stand_ins = solved.stand_ins(workspace.store, workspace.toolchain)?;
        // Only the libraries that it has are replaced, so that one which `run` lacks is missed.
        let targets = prefix.root.join(Platform::TARGET.cuda_targets);
        for (name, stand_in) in stand_ins.iter().flat_map(|folder| files::entries(folder)) {
            for real in [&prefix.root, &targets].map(|root| root.join("lib").join(&name)) {
                if real.exists() && !name.ends_with(".so") {
                    files::remove(&real)?;
                    files::symlink(&stand_in, &real)?;
                }
            }
        }
        let driver = stand_ins.map(|folder| folder.join(DRIVER));
        let links_driver = links_driver(workspace, package, &prefix);
        Ok(Ok(Self { package, workspace, prefix, build, driver, links_driver }))
    }

    fn script(&self) -> Script<'_> {
        let (workspace, conda) = (self.workspace, &self.package.conda);
        let (output, build) = (&conda.last().output, self.build.as_ref());
        Script { workspace, conda, output, host: &self.prefix, build, is_test: true }
    }

    /// What runs `body` in a folder with the files of `test`, or the glob that matches none.
    pub(crate) fn command(
        &self,
        test: &RecipeTest,
        body: &str,
        has_driver: bool,
    ) -> Result<Result<Command, String>> {
        let (workspace, folder) = (self.workspace, self.workspace.folder.join("test_work"));
        files::clear(&folder)?;
        let recipe = script::recipe_copy(workspace);
        let is_conda_build = self.package.conda.last().output.packaging.is_conda_build;
        for (from, globs) in
            [(workspace.sources(), &test.source_files), (recipe, &test.recipe_files)]
        {
            for glob in globs {
                let found = matches(&from, glob)?;
                if found.is_empty() && is_conda_build {
                    return Ok(Err(glob.clone()));
                }
                workspace.sandbox().within(|| copy_each(&found, &from, &folder))?;
            }
        }
        let mut command = self.script().command(body, &folder)?;
        if !is_conda_build {
            // rattler-build's tests cannot reach these.
            command.envs(["SRC_DIR", "RECIPE_DIR"].map(|name| (name, workspace.scratch())));
        }
        if let Some(folder) = self.libraries(has_driver)? {
            command.env("LD_LIBRARY_PATH", folder);
        }
        Ok(Ok(command))
    }

    /// A folder for the loader, with the libraries that PyTorch's packages were spared.
    fn libraries(&self, has_driver: bool) -> Result<Option<PathBuf>> {
        let Some(driver) = &self.driver else { return Ok(None) };
        let folder = self.workspace.folder.join("test_libraries");
        files::clear(&folder)?;
        let spared = self.prefix.stand_ins.iter().flat_map(|folder| files::entries(folder));
        for (name, library) in spared.filter(|(name, _)| !name.starts_with("libcuda.so")) {
            files::symlink(library, &folder.join(name))?;
        }
        if has_driver {
            files::symlink(driver, &folder.join(DRIVER))?;
        }
        Ok(Some(folder))
    }

    /// Does `work` with the work folder out of the way, as it is in CI.
    pub(crate) fn without_sources<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let sources = self.workspace.sources();
        let aside = sources.with_extension("moved");
        fs::rename(&sources, &aside)?;
        let result = work();
        // A test may have written to a path that the package remembers.
        files::remove(&sources)?;
        fs::rename(aside, sources)?;
        result
    }

    /// Where `body` stopped, if it has just failed.
    pub(crate) fn failed_line(&self, body: &str) -> Option<Diagnostic> {
        self.script().failed_line(body)
    }
}

fn links_driver(workspace: &Workspace<'_>, package: &Package, prefix: &Prefix) -> bool {
    let names = package.staged.iter().flat_map(|staged| &staged.files);
    let mut binaries = names.map(|name| prefix.root.join(name)).filter(|file| is_loadable(file));
    binaries.any(|file| {
        let read = workspace.sandbox().within(|| elf::read(&file));
        read.is_ok_and(|binary| binary.needed.iter().any(|name| name == DRIVER))
    })
}
