//! The cache folder.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use fs_err as fs;
use kernel_matrix_cells::InputError;

/// The cache: `toolchains/`, `index/`, and `builds/`, which can be deleted at any time.
#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl Home {
    /// `KERNEL_MATRIX_HOME`, or else `kernel-matrix` in the user's cache folder.
    pub fn from_env() -> Result<Self> {
        let var = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let cache = || var("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let root = var("KERNEL_MATRIX_HOME").or_else(|| Some(cache()?.join("kernel-matrix")));
        let root =
            root.ok_or_else(|| InputError::new("set KERNEL_MATRIX_HOME: there is no home folder"))?;
        fs::create_dir_all(&root).context("cannot make the cache; KERNEL_MATRIX_HOME moves it")?;
        Ok(Self(fs::canonicalize(root)?))
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    pub(crate) fn toolchains(&self) -> PathBuf {
        self.0.join("toolchains")
    }

    pub(crate) fn index(&self) -> PathBuf {
        self.0.join("index")
    }

    pub(crate) fn builds(&self) -> PathBuf {
        self.0.join("builds")
    }
}
