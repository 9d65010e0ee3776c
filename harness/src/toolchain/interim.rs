//! What a build may need beyond its cell's axes.

use std::path::PathBuf;

use super::Toolchain;

#[derive(Default)]
pub(crate) struct Needs {
    pub(crate) requires: Vec<String>,
    pub(crate) packages: Vec<String>,
    pub(crate) libraries: Vec<Library>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Library {
    Cudnn,
    Nccl,
}

impl Toolchain {
    pub(crate) fn site_packages(&self) -> Vec<PathBuf> {
        self.requirements.iter().cloned().collect()
    }

    pub(crate) fn folders(&self) -> Vec<(String, PathBuf)> {
        let requires = self.requirements.clone().map(|root| ("<requires>".into(), root));
        let clang = self.gpu.as_ref().and_then(|gpu| gpu.compiler.clone());
        self.labels()
            .into_iter()
            .chain(requires)
            .chain(clang.map(|c| ("<clang>".into(), c)))
            .collect()
    }
}
