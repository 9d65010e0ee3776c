//! The cache folder.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use fs_err as fs;
use kernel_matrix_cells::InputError;

/// A conda package has room for a path of 255 bytes, and a toolchain's folder takes the rest.
const LONGEST_PATH: usize = 200;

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
        Self::at(&root)
    }

    pub(crate) fn at(root: &Path) -> Result<Self> {
        fs::create_dir_all(root).context("cannot make the cache; KERNEL_MATRIX_HOME moves it")?;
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

    pub(crate) fn build_cache(&self) -> PathBuf {
        self.builds().join("cache")
    }

    /// Every run holds a shared lock on this file.
    pub(crate) fn in_use(&self) -> PathBuf {
        self.0.join("in-use.lock")
    }
}

/// Why toolchains would not work in a folder, if they would not.
pub(crate) fn unsupported_reason(root: &Path) -> Option<String> {
    // PyTorch writes nvcc's path into build.ninja unquoted, as conda's gcc does its own into its
    // specs; `:` and `,` split PATH and linker flags, and a setup.py may make a glob of its folder.
    let is_unfit = |c: &char| match c.is_ascii() {
        true => !c.is_ascii_alphanumeric() && !"/-_.+=@~^!{}".contains(*c),
        false => c.is_whitespace() || c.is_control(),
    };
    match root.to_str() {
        None => Some("is not UTF-8".to_owned()),
        Some(text) if text.len() > LONGEST_PATH => {
            Some(format!("is over {LONGEST_PATH} bytes, too long for conda's packages"))
        }
        Some(text) => Some(format!("has {:?} in it", text.chars().find(is_unfit)?)),
    }
}
