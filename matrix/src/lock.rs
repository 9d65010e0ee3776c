//! `kernel-matrix.lock`: the exact packages that each toolchain was made from.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use crate::{InputError, config::read_versioned};

pub const LOCK_FILE: &str = "kernel-matrix.lock";
const FORMAT: i64 = 1;

/// Where a package comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Registry {
    CondaForge,
    Pypi,
}

/// One package file. The `build` of a wheel is its tags.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Package {
    pub from: Registry,
    pub name: String,
    pub version: String,
    pub build: String,
    pub sha256: String,
}

/// The packages of each toolchain, by the toolchain's name.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Lock {
    #[serde(default)]
    pub toolchains: BTreeMap<String, Vec<Package>>,
}

impl Lock {
    pub fn parse(text: &str) -> Result<Self, InputError> {
        read_versioned(text, FORMAT)
    }
}

/// One package a line, so that a change reads well in a diff.
impl fmt::Display for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# Written by kernel-matrix. Delete an entry to have it chosen afresh.")?;
        writeln!(f, "format = {FORMAT}\n\n[toolchains]")?;
        for (name, packages) in &self.toolchains {
            writeln!(f, "{} = [", toml::Value::from(name.as_str()))?;
            for package in packages {
                let table = toml::Value::try_from(package).map_err(|_| fmt::Error)?;
                let keys = ["name", "version", "build", "from", "sha256"];
                let fields = keys.map(|key| format!("{key} = {}", table[key]));
                writeln!(f, "  {{ {} }},", fields.join(", "))?;
            }
            writeln!(f, "]")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT_1: &str = r#"# Written by kernel-matrix. Delete an entry to have it chosen afresh.
format = 1

[toolchains]
"torch-2.6.0" = [
  { name = "torch", version = "2.6.0", build = "cp312", from = "pypi", sha256 = "ab" },
]
"#;

    #[test]
    fn format_1_is_read_and_written_back_unchanged() {
        let lock = Lock::parse(FORMAT_1).unwrap();
        assert_eq!(lock.toolchains["torch-2.6.0"][0].from, Registry::Pypi);
        assert_eq!(lock.to_string(), FORMAT_1);
    }

    #[test]
    fn a_later_format_is_refused() {
        let error = Lock::parse(&FORMAT_1.replace("format = 1", "format = 2")).unwrap_err();
        assert!(error.0.contains("format 2"), "{error}");
    }
}
