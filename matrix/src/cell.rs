//! A cell: one combination of versions.

use std::{collections::BTreeMap, fmt, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Arch, Axis, Version};

/// The release on each axis that applies to a cell.
pub type Coordinates = BTreeMap<Axis, Version>;

/// The steps of checking a cell, in order.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Setup,
    Compile,
    Link,
    Import,
    Numerics,
    Test,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Setup => "setup",
            Self::Compile => "compile",
            Self::Link => "link",
            Self::Import => "import",
            Self::Numerics => "numerics",
            Self::Test => "test",
        })
    }
}

/// A release from the store or, with a path, one that is already on this machine.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Release {
    pub version: Version,
    pub path: Option<PathBuf>,
}

impl From<Version> for Release {
    fn from(version: Version) -> Self {
        Self { version, path: None }
    }
}

/// A cell's back end.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Toolkit {
    None,
    Cuda(Release),
    Rocm(Release),
}

impl Toolkit {
    pub fn release(&self) -> Option<(Axis, &Release)> {
        match self {
            Self::None => None,
            Self::Cuda(release) => Some((Axis::Cuda, release)),
            Self::Rocm(release) => Some((Axis::Rocm, release)),
        }
    }
}

/// A cell's host compiler. Which ones a toolkit and a PyTorch accept is read from their own
/// files, so the choice is settled only once those are installed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Gcc {
    Named(Version),
    /// The newest acceptable one of these, which are in rising order.
    NewestOf(Vec<Version>),
}

/// The newest major version of gcc that something accepts.
#[derive(Clone, Debug)]
pub struct GccLimit {
    pub newest_major: u32,
    pub set_by: String,
}

impl Gcc {
    /// The release to use under `limits`, or why there is none.
    pub fn choose(&self, limits: &[GccLimit]) -> Result<Version, String> {
        let candidates = match self {
            Self::Named(version) => std::slice::from_ref(version),
            Self::NewestOf(versions) => versions,
        };
        let tightest = limits.iter().min_by_key(|limit| limit.newest_major);
        let accepted = |v: &&Version| tightest.is_none_or(|limit| v.major() <= limit.newest_major);
        candidates.iter().rfind(accepted).cloned().ok_or_else(|| match tightest {
            Some(limit) => format!("{} accepts gcc up to {}", limit.set_by, limit.newest_major),
            None => "no gcc release is on offer".to_owned(),
        })
    }
}

/// One combination of versions to check a subject on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cell {
    pub torch: Option<Release>,
    pub toolkit: Toolkit,
    pub gcc: Gcc,
    pub python: Version,
    pub glibc: Version,
    /// With none, the subject's pins decide, or else it is the one that comes with Python.
    pub setuptools: Option<Version>,
    /// The architectures that the user named for this back end. With none, the subject decides.
    pub arch: Vec<Arch>,
}

impl Cell {
    /// The releases that can come from a path: PyTorch and the toolkit.
    pub fn releases(&self) -> impl Iterator<Item = (Axis, &Release)> {
        self.torch.iter().map(|torch| (Axis::Torch, torch)).chain(self.toolkit.release())
    }

    /// The architectures to use where the subject names none.
    pub fn architectures(&self) -> Vec<Arch> {
        match &self.toolkit {
            _ if !self.arch.is_empty() => self.arch.clone(),
            Toolkit::None => Vec::new(),
            Toolkit::Cuda(_) => {
                vec![Arch::Nvidia { major: 8, minor: 0, suffix: String::new(), ptx: false }]
            }
            Toolkit::Rocm(_) => vec![Arch::Amd("gfx942".to_owned())],
        }
    }

    /// The versions that are settled so far.
    pub fn coordinates(&self) -> Coordinates {
        let mut at: Coordinates =
            self.releases().map(|(axis, release)| (axis, release.version.clone())).collect();
        if let Gcc::Named(version) = &self.gcc {
            at.insert(Axis::Gcc, version.clone());
        }
        at.insert(Axis::Python, self.python.clone());
        at.insert(Axis::Glibc, self.glibc.clone());
        at.extend(self.setuptools.clone().map(|version| (Axis::Setuptools, version)));
        at
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_limit_chooses_gcc() {
        let v = |text: &str| text.parse::<Version>().unwrap();
        let limit = |newest_major, by: &str| GccLimit { newest_major, set_by: by.to_owned() };
        let limits = [limit(14, "nvcc"), limit(13, "torch")];
        let any = Gcc::NewestOf(vec![v("12.4"), v("13.4"), v("14.3")]);
        assert_eq!(any.choose(&limits), Ok(v("13.4")));
        assert_eq!(any.choose(&[]), Ok(v("14.3")));
        assert_eq!(
            Gcc::Named(v("14.3")).choose(&limits).unwrap_err(),
            "torch accepts gcc up to 13"
        );
    }
}
