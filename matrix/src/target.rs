//! `[[target]]`: how to build a project that has no `setup.py`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Toolkit;

/// A kind of cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum BackEnd {
    Cpu,
    Cuda,
    Rocm,
}

impl From<&Toolkit> for BackEnd {
    fn from(toolkit: &Toolkit) -> Self {
        match toolkit {
            Toolkit::None => Self::Cpu,
            Toolkit::Cuda(_) => Self::Cuda,
            Toolkit::Rocm(_) => Self::Rocm,
        }
    }
}

/// One shared library. Its paths are relative to the configuration.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Target {
    pub name: String,
    /// Files, or patterns such as `src/**/*.cu`.
    pub sources: Vec<String>,
    /// Whether it is a PyTorch extension, to be built by `torch.utils.cpp_extension`.
    #[serde(default)]
    pub torch: bool,
    back_ends: Option<Vec<BackEnd>>,
    #[serde(default)]
    pub include_dirs: Vec<String>,
    /// `NAME` or `NAME=VALUE`.
    #[serde(default)]
    pub defines: Vec<String>,
    #[serde(default)]
    pub cxx_flags: Vec<String>,
    #[serde(default)]
    pub nvcc_flags: Vec<String>,
    #[serde(default)]
    pub hipcc_flags: Vec<String>,
    #[serde(default)]
    pub libraries: Vec<String>,
    #[serde(default)]
    pub link_flags: Vec<String>,
}

impl Target {
    /// The kinds of cell that build it: those it names, or else those that its sources allow.
    pub fn back_ends(&self) -> Vec<BackEnd> {
        let has = |suffix| self.sources.iter().any(|source| source.ends_with(suffix));
        self.back_ends.clone().unwrap_or_else(|| match (has(".cu"), has(".hip")) {
            (true, false) if self.torch => vec![BackEnd::Cuda, BackEnd::Rocm],
            (true, false) => vec![BackEnd::Cuda],
            (_, true) => vec![BackEnd::Rocm],
            (false, false) => vec![BackEnd::Cpu, BackEnd::Cuda, BackEnd::Rocm],
        })
    }
}
