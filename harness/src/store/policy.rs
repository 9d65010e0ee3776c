//! Where toolchains may come from: `--offline`, `--locked` and the lock file.

use std::{
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
};

use anyhow::{Result, ensure};
use kernel_matrix_cells::{InputError, LOCK_FILE, Lock, Package};

use super::Store;
use crate::{store::home, sys::files};

#[derive(Clone, Copy, Debug, Default)]
pub struct Policy {
    /// No registry or git remote is contacted.
    pub offline: bool,
    /// Only the toolchains in the lock file build anything.
    pub locked: bool,
}

impl Store {
    /// The store that keeps to `policy`. It refuses a cache in which toolchains would not work.
    pub fn with_policy(self, policy: Policy) -> Result<Self, InputError> {
        let root = self.home.root();
        match home::unsupported_reason(root) {
            Some(why) => Err(InputError(format!(
                "compilers cannot run from {}, which {why}; move the cache with KERNEL_MATRIX_HOME",
                root.display()
            ))),
            None => Ok(Self { policy, ..self }),
        }
    }

    /// Makes each toolchain that the lock file in `folder` names from exactly those packages.
    pub fn read_lock(&self, folder: &Path) -> Result<()> {
        let file = folder.join(LOCK_FILE);
        let lock = files::parse_if_present(&file, Lock::parse)?;
        ensure!(
            lock.is_some() || !self.policy.locked,
            InputError(format!(
                "--locked needs {}; a run without --locked writes it there, or else into its \
                 report's folder, from which you can copy it",
                file.display()
            ))
        );
        self.pin(lock.unwrap_or_default());
        Ok(())
    }

    fn pin(&self, lock: Lock) {
        let mut held = held(&self.lock);
        if *held != lock {
            *self::held(&self.given) = lock.clone();
            *held = lock;
            self::held(&self.outcomes).clear();
        }
    }

    /// The lock it was given, with every toolchain that has been used since.
    pub fn lock(&self) -> Lock {
        held(&self.lock).clone()
    }

    /// If the lock that was read has format 1, the packages of its entries whose names are `wanted`.
    pub(crate) fn format_1_pins(&self, wanted: impl Fn(&str) -> bool) -> Vec<Package> {
        let lock = held(&self.given);
        let entries = lock.toolchains.iter().filter(|(name, _)| lock.format == 1 && wanted(name));
        entries.flat_map(|(_, packages)| packages.clone()).collect()
    }

    /// The names of the toolchains to keep to, where there is a choice: the lock's under
    /// `--locked`, and the cache's under `--offline`.
    pub(crate) fn at_hand(&self) -> Vec<String> {
        match self.policy {
            Policy { locked: true, .. } => held(&self.lock).toolchains.keys().cloned().collect(),
            Policy { offline: true, .. } => self.usable().map(|have| have.name).collect(),
            _ => Vec::new(),
        }
    }

    /// An error under `--offline`, for something that would have to be fetched.
    pub(crate) fn may_fetch(&self, what: &str) -> Result<()> {
        ensure!(
            !self.policy.offline,
            "{what} is not in the cache, and --offline forbids fetching it"
        );
        Ok(())
    }
}

pub(super) fn held<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
