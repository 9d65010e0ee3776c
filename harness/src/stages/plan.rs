//! A build plan: the exact commands of one cell's build.

use std::{
    collections::BTreeSet,
    env,
    path::{Path, PathBuf},
};

use lazy_regex::regex;
use serde::Deserialize;

use crate::{process::shell_line, toolchain::Environment};

#[derive(Debug, Default)]
pub(super) struct Plan {
    pub(super) artifacts: Vec<Artifact>,
}

/// A shared library or program, and the steps that make it. The last step writes it.
#[derive(Debug, Deserialize)]
pub(super) struct Artifact {
    pub(super) name: String,
    pub(super) steps: Vec<Step>,
    /// Whether it is loaded on its own, and not by Python.
    #[serde(default)]
    pub(super) standalone: bool,
}

/// One command.
#[derive(Clone, Debug, Deserialize)]
pub(super) struct Step {
    /// A line for the shell.
    pub(super) command: String,
    pub(super) cwd: PathBuf,
    pub(super) env: Environment,
    /// What it compiles. A step without a source links.
    pub(super) source: Option<PathBuf>,
    pub(super) output: PathBuf,
}

impl Plan {
    pub(super) fn steps(&self) -> impl Iterator<Item = &Step> {
        self.artifacts.iter().flat_map(|artifact| &artifact.steps)
    }

    /// The architectures that the commands generate code for.
    pub(super) fn architectures(&self) -> Vec<String> {
        let names = regex!(r"\b(sm_\d+[af]?|gfx[0-9a-f]{3,4})\b");
        let words = self.steps().filter(|step| step.source.is_some()).flat_map(Step::words);
        let flags: Vec<_> = words.filter(|word| !word.contains('/')).collect();
        let found = flags.iter().flat_map(|flag| names.find_iter(flag));
        found.map(|name| name.as_str().to_owned()).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Whether anything is compiled by the GPU's compiler or linked to its runtime.
    pub(super) fn uses_gpu(&self) -> bool {
        let is_runtime = |word: &String| word.starts_with("-lcudart") || word == "-lamdhip64";
        self.steps().any(|s| s.runs_gpu_compiler() || s.words().iter().any(is_runtime))
    }
}

impl Step {
    pub(super) fn words(&self) -> Vec<String> {
        shlex::split(&self.command).unwrap_or_default()
    }

    pub(super) fn runs(&self, program: &str) -> bool {
        self.words().iter().any(|word| Path::new(word).file_name().is_some_and(|n| n == program))
    }

    pub(super) fn runs_gpu_compiler(&self) -> bool {
        self.runs("nvcc") || self.runs("hipcc")
    }

    /// The file that this step's shell would start for `program`.
    pub(super) fn find(&self, program: &str) -> Option<PathBuf> {
        let path = self.env.get("PATH").map_or("", String::as_str);
        match program.contains('/') {
            true => Some(self.cwd.join(program)),
            false => {
                env::split_paths(path).map(|folder| folder.join(program)).find(|file| file.exists())
            }
        }
    }

    /// A shell script that runs this step just as the harness does.
    pub(super) fn script(&self) -> String {
        let variables = self.env.iter().map(|(name, value)| format!("{name}={value}"));
        let variables: Vec<_> =
            variables.map(|pair| format!("  {} \\\n", shell_line([pair]))).collect();
        format!(
            "#!/bin/sh\ncd {} && exec env -i \\\n{}  /bin/sh -c {}\n",
            shell_line([self.cwd.to_string_lossy()]),
            variables.concat(),
            shell_line([&self.command]),
        )
    }
}
