//! The programs that a recipe lists in `build`, beside its compilers.

use std::path::PathBuf;

use anyhow::Result;
use kernel_matrix_cells::{Axis, feedstock::Output};
use lazy_regex::regex_is_match;

use super::host;
use crate::{
    store::{CondaRequest, Recipe, Source, Staging, Store},
    sys::files,
    toolchain::Tool,
};

const SHARED: [Tool; 5] = [Tool::Cmake, Tool::Meson, Tool::Make, Tool::Patchelf, Tool::PkgConfig];
/// Taken from this machine, or from the cell's own toolchains.
const EVERYWHERE: [&str; 10] =
    ["sed", "grep", "gawk", "coreutils", "findutils", "tar", "git", "patch", "python", "libgomp"];

#[derive(Default)]
pub(super) struct BuildTools {
    /// Those that any project's build may have, in their newest release.
    pub(super) shared: Vec<Tool>,
    /// A prefix for each of the others.
    pub(super) prefixes: Vec<PathBuf>,
    /// Other compilers, and what the channel lacks.
    pub(super) left_out: Vec<String>,
}

pub(super) fn ensure(store: &Store, output: &Output) -> Result<BuildTools> {
    let compilers =
        [Axis::Cuda, Axis::Gcc, Axis::Glibc].map(|axis| output.requirements(axis)).concat();
    let mut tools = BuildTools::default();
    for requirement in &output.build {
        let name = requirement.name.as_str();
        if compilers.contains(&requirement)
            || host::is_supplied(requirement)
            || EVERYWHERE.contains(&name)
        {
            continue;
        }
        let shared = SHARED.into_iter().find(|tool| tool.name() == name);
        if let Some(tool) = shared.filter(|_| host::takes_newest(requirement)) {
            tools.shared.push(tool);
            continue;
        }
        let is_toolchain = regex_is_match!(r"_linux-|-compiler$|^(gcc|gxx|cu|libcu)|torch", name);
        if (is_toolchain && name != "curl") || !store.conda()?.has(name)? {
            tools.left_out.push(name.to_owned());
            continue;
        }
        let spec = requirement.to_string();
        tools.prefixes.push(store.ensure_since_format_2(&Recipe {
            name: format!("build-{name}-{}", files::short_digest(&spec)),
            basis: Vec::new(),
            sources: vec![Source::Conda(CondaRequest::of([spec]))],
            finish: &|staging: &Staging<'_>| host::remove_unused(staging.root),
        })?);
    }
    Ok(tools)
}
