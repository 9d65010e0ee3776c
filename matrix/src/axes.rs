//! The axes of the matrix, and the layers in which their values are given.

use std::{fmt, path::Path};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Arch, Cover, List, Selector};

/// An axis whose values are releases.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Axis {
    Torch,
    Cuda,
    Rocm,
    Gcc,
    Python,
    Glibc,
    Setuptools,
}

impl Axis {
    pub const ALL: [Self; 7] = [
        Self::Torch,
        Self::Cuda,
        Self::Rocm,
        Self::Gcc,
        Self::Python,
        Self::Glibc,
        Self::Setuptools,
    ];

    /// Those that tell apart the cells of one PyTorch and one toolkit.
    pub const HOST: [Self; 4] = [Self::Gcc, Self::Python, Self::Glibc, Self::Setuptools];

    /// How many leading parts of a version name a series on this axis.
    pub fn series(self) -> usize {
        if matches!(self, Self::Gcc | Self::Setuptools) { 1 } else { 2 }
    }
}

impl fmt::Display for Axis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Torch => "torch",
            Self::Cuda => "cuda",
            Self::Rocm => "rocm",
            Self::Gcc => "gcc",
            Self::Python => "python",
            Self::Glibc => "glibc",
            Self::Setuptools => "setuptools",
        })
    }
}

/// One layer of axis values: the defaults, `[axes]`, a profile or the command line.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Axes {
    pub torch: Option<List<Selector>>,
    pub cuda: Option<List<Selector>>,
    pub rocm: Option<List<Selector>>,
    pub gcc: Option<List<Selector>>,
    pub python: Option<List<Selector>>,
    pub glibc: Option<List<Selector>>,
    pub setuptools: Option<List<Selector>>,
    pub arch: Option<List<Arch>>,
    pub cover: Option<Cover>,
}

impl Axes {
    /// What this layer says of `axis`, if anything.
    pub fn get(&self, axis: Axis) -> Option<&[Selector]> {
        let list = match axis {
            Axis::Torch => &self.torch,
            Axis::Cuda => &self.cuda,
            Axis::Rocm => &self.rocm,
            Axis::Gcc => &self.gcc,
            Axis::Python => &self.python,
            Axis::Glibc => &self.glibc,
            Axis::Setuptools => &self.setuptools,
        };
        list.as_ref().map(|list| list.0.as_slice())
    }

    /// Lays this layer over `base`. A layer that names a back end drops those it does not name.
    pub fn over(self, base: Self) -> Self {
        let names_back_end = self.cuda.is_some() || self.rocm.is_some();
        let (cuda, rocm) =
            if names_back_end { (self.cuda, self.rocm) } else { (base.cuda, base.rocm) };
        Self {
            torch: self.torch.or(base.torch),
            cuda,
            rocm,
            gcc: self.gcc.or(base.gcc),
            python: self.python.or(base.python),
            glibc: self.glibc.or(base.glibc),
            setuptools: self.setuptools.or(base.setuptools),
            arch: self.arch.or(base.arch),
            cover: self.cover.or(base.cover),
        }
    }

    /// Makes relative paths start from `folder`.
    pub fn anchored(mut self, folder: &Path) -> Self {
        let lists = [&mut self.torch, &mut self.cuda, &mut self.rocm];
        for selector in lists.into_iter().flatten().flat_map(|list| &mut list.0) {
            if let Selector::Path(path) = selector {
                *path = folder.join(&path);
            }
        }
        self
    }

    /// The toolchains that are named by path.
    pub fn paths(&self) -> Vec<(Axis, &Path)> {
        let mut paths = Vec::new();
        for axis in [Axis::Torch, Axis::Cuda, Axis::Rocm] {
            for selector in self.get(axis).unwrap_or_default() {
                if let Selector::Path(path) = selector {
                    paths.push((axis, path.as_path()));
                }
            }
        }
        paths
    }
}
