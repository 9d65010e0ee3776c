//! `kernel-matrix.lock`: the exact packages that each toolchain was made from.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    fmt,
};

use serde::{Deserialize, Serialize};

use crate::{InputError, config::read_versioned};

pub const LOCK_FILE: &str = "kernel-matrix.lock";
/// Format 1 did not name PyTorch's dependencies, nor what a project's own build asks for.
const FORMAT: i64 = 2;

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
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Lock {
    #[serde(default = "first_format")]
    pub format: i64,
    #[serde(default)]
    pub toolchains: BTreeMap<String, Vec<Package>>,
}

fn first_format() -> i64 {
    1
}

impl Default for Lock {
    fn default() -> Self {
        Self { format: FORMAT, toolchains: BTreeMap::new() }
    }
}

impl Lock {
    pub fn parse(text: &str) -> Result<Self, InputError> {
        read_versioned(text, FORMAT)
    }

    /// Names a toolchain, unless it is named already. A lock that grows takes the newest format.
    pub fn add(&mut self, name: String, packages: Vec<Package>) {
        if let Entry::Vacant(entry) = self.toolchains.entry(name) {
            entry.insert(packages);
            self.format = FORMAT;
        }
    }
}

/// One package a line, so that a change reads well in a diff.
impl fmt::Display for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# Written by kernel-matrix. Delete an entry to have it chosen afresh.")?;
        writeln!(f, "format = {}\n\n[toolchains]", self.format)?;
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
    fn a_lock_takes_format_2_only_when_it_grows() {
        let mut lock = Lock::parse(FORMAT_1).unwrap();
        lock.add("torch-2.6.0".to_owned(), Vec::new());
        assert_eq!(lock.to_string(), FORMAT_1);
        lock.add("tool-cmake".to_owned(), Vec::new());
        assert_eq!(Lock::parse(&lock.to_string()).unwrap().format, 2);
    }

    #[test]
    fn a_later_format_is_refused() {
        let error = Lock::parse(&FORMAT_1.replace("format = 1", "format = 3")).unwrap_err();
        assert!(error.0.contains("format 3"), "{error}");
    }
}
