//! What every stage of a cell works with.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use kernel_matrix_cells::Cell;

use super::PathMapper;
use crate::{
    cache::Portable,
    store::Store,
    subject::Subject,
    sys::{files::normalize, pool::Pool},
    toolchain::{Environment, Toolchain},
};

const DEFAULT_LIMIT: Duration = Duration::from_secs(3600);

/// A cell, its toolchain, and its own folder with a copy of the subject.
pub(crate) struct Workspace<'a> {
    /// The cell's name in the report.
    pub(crate) id: String,
    pub(crate) cell: &'a Cell,
    pub(crate) subject: &'a Subject,
    pub(crate) toolchain: &'a Toolchain,
    pub(crate) store: &'a Store,
    /// Every compiler runs here, so its size bounds the load on the machine.
    pub(crate) pool: &'a Pool,
    /// The report's folder.
    pub(crate) out: &'a Path,
    /// The cell's own folder under `builds/`.
    pub(crate) folder: PathBuf,
    /// The folder in which the user would build, unless that is itself a throwaway copy.
    pub(crate) original: Option<&'a Path>,
    pub(crate) paths: PathMapper,
}

impl Workspace<'_> {
    /// The copy of the subject in a cell's folder, named so that no `../src` can mean it.
    pub(crate) const COPY: &'static str = "subject";
    /// Beside it, the copies of folders that the subject only has links to.
    pub(crate) const LINKED: &'static str = "linked";

    /// The cell's copy of the subject.
    pub(crate) fn sources(&self) -> PathBuf {
        self.folder.join(Self::COPY)
    }

    /// The folder of the build's own files and of the configuration, in the copy.
    pub(crate) fn project(&self) -> PathBuf {
        normalize(&self.sources().join(&self.subject.project))
    }

    pub(crate) fn scratch(&self) -> PathBuf {
        self.folder.join("tmp")
    }

    pub(crate) fn environment(&self) -> Environment {
        let mut environment = self.toolchain.environment(&self.scratch());
        environment.extend(self.subject.config.build.env.clone());
        environment
    }

    /// The time that one command may take.
    pub(crate) fn limit(&self) -> Duration {
        let seconds = self.subject.config.build.timeout;
        seconds.map_or(DEFAULT_LIMIT, |seconds| Duration::from_secs(seconds.get()))
    }

    /// Each toolchain's folder, by a label.
    pub(crate) fn toolchain_folders(&self) -> Vec<(String, PathBuf)> {
        let requires = self.toolchain.requirements.clone().map(|root| ("<requires>".into(), root));
        let clang = self.toolchain.gpu.as_ref().and_then(|gpu| gpu.compiler.clone());
        let clang = clang.map(|root| ("<clang>".into(), root));
        self.toolchain.labels().into_iter().chain(requires).chain(clang).collect()
    }

    /// Those and the cell's own: all that a key of the cache describes.
    pub(crate) fn known_folders(&self) -> Vec<(String, PathBuf)> {
        let build = ("<build>".to_owned(), self.folder.clone());
        self.toolchain_folders().into_iter().chain([build]).collect()
    }

    pub(crate) fn portable(&self) -> Portable {
        Portable::new(self.known_folders())
    }
}
