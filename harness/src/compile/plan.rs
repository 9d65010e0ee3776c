//! A build plan: the exact commands of one cell's build.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    path::PathBuf,
};

use serde::Deserialize;

use super::CompilerCommand;
use crate::{
    cell::PathMapper,
    sys::{files::text, process::shell_line},
    toolchain::Environment,
};

#[derive(Debug, Default)]
pub(crate) struct Plan {
    pub(crate) artifacts: Vec<Artifact>,
    /// From a file that hipify wrote to the one that it read.
    pub(crate) hipified: BTreeMap<PathBuf, PathBuf>,
    /// Why the commands are not those of the whole build, which then cannot pass.
    pub(crate) unfollowed: Option<String>,
    /// Why there is nothing to link.
    pub(crate) no_links: Option<&'static str>,
    /// Whether a symbol may be in a library that a real build has, and this one lacks.
    pub(crate) may_lack: Option<fn(&str) -> bool>,
}

/// A shared library or program, and the steps that make it. The last step writes it.
#[derive(Debug, Deserialize)]
pub(crate) struct Artifact {
    pub(crate) name: String,
    pub(crate) steps: Vec<Step>,
    /// Whether it is loaded on its own, and not by Python.
    #[serde(default)]
    pub(crate) standalone: bool,
}

/// One command.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Step {
    pub(crate) command: CompilerCommand,
    pub(crate) cwd: PathBuf,
    pub(crate) env: Environment,
    /// What it compiles. A step without a source links.
    pub(crate) source: Option<PathBuf>,
    pub(crate) output: PathBuf,
    /// Whether its code is run or measured, and so has to be that of a real build.
    #[serde(default)]
    pub(crate) is_measured: bool,
}

impl Plan {
    pub(crate) fn steps(&self) -> impl Iterator<Item = &Step> {
        self.artifacts.iter().flat_map(|artifact| &artifact.steps)
    }

    /// The architectures that the commands generate code for.
    pub(crate) fn architectures(&self) -> Vec<String> {
        let compiles = self.steps().filter(|step| step.source.is_some());
        let names: BTreeSet<_> = compiles.flat_map(|step| step.command.architectures()).collect();
        names.into_iter().map(str::to_owned).collect()
    }

    /// Whether anything is compiled by the GPU's compiler or linked to its runtime.
    pub(crate) fn uses_gpu(&self) -> bool {
        self.steps().any(|s| s.command.runs_gpu_compiler() || s.command.links_gpu_runtime())
    }
}

impl Step {
    /// The name of the source that it compiles.
    pub(crate) fn unit(&self, paths: &PathMapper) -> Option<String> {
        Some(paths.shorten(&text(&paths.original(self.source.as_ref()?))))
    }

    /// The folders in which it looks for headers.
    pub(super) fn include_folders(&self) -> Vec<PathBuf> {
        self.command.include_folders().into_iter().map(|folder| self.cwd.join(folder)).collect()
    }

    /// The file that this step's shell would start for `program`.
    pub(crate) fn find(&self, program: &str) -> Option<PathBuf> {
        let path = self.env.get("PATH").map_or("", String::as_str);
        match program.contains('/') {
            true => Some(self.cwd.join(program)),
            false => {
                env::split_paths(path).map(|folder| folder.join(program)).find(|file| file.exists())
            }
        }
    }

    /// A shell script that runs this step just as the harness does.
    pub(crate) fn script(&self) -> String {
        let variables = self.env.iter().map(|(name, value)| format!("{name}={value}"));
        let variables: Vec<_> =
            variables.map(|pair| format!("  {} \\\n", shell_line([pair]))).collect();
        format!(
            "#!/bin/sh\ncd {} && exec env -i \\\n{}  /bin/sh -c {}\n",
            shell_line([self.cwd.to_string_lossy()]),
            variables.concat(),
            shell_line([self.command.line()]),
        )
    }
}
