//! The libraries and programs of a cell, and what each needs of the machine that runs it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Version;

/// A library or a program that a build made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Module {
    /// The name by which it is imported, or else that of its file.
    pub name: String,
    /// Relative to where it was installed, or else to the cell's build.
    pub file: String,
    pub check: ModuleCheck,
    /// The newest `GLIBC_` symbol version that it needs.
    pub glibc: Option<Version>,
    /// The newest `GLIBCXX_` symbol version that it needs of libstdc++.
    pub glibcxx: Option<Version>,
    /// The newest `CXXABI_` symbol version that it needs of libstdc++.
    pub cxxabi: Option<Version>,
}

/// How a module was tried. The cell's diagnostics say if that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ModuleCheck {
    /// Python imported it under its name.
    Import,
    /// It was loaded by its path, with every symbol bound.
    Load,
    /// The loader bound every symbol of the program, and ran none of it.
    Start,
    /// Its symbols were looked up, and nothing was loaded.
    Symbols,
    /// It is a program that the build did not link, or that needs no loader.
    None,
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let check = match self.check {
            ModuleCheck::Import => "checked by an import",
            ModuleCheck::Load => "checked by loading it",
            ModuleCheck::Start => "checked by the loader",
            ModuleCheck::Symbols => "checked by its symbols",
            ModuleCheck::None => "not checked",
        };
        write!(f, "{}, {check}", self.name)?;
        let mut separator = "; it needs ";
        for (prefix, version) in
            [("glibc ", &self.glibc), ("GLIBCXX_", &self.glibcxx), ("CXXABI_", &self.cxxabi)]
        {
            if let Some(version) = version {
                write!(f, "{separator}{prefix}{version}")?;
                separator = ", ";
            }
        }
        Ok(())
    }
}
