//! The flags that say where toolchains may come from.

use anyhow::Result;
use kernel_matrix_harness::{Home, Policy, Store};

use crate::{exit, progress};

#[derive(clap::Args)]
pub(super) struct Registries {
    /// Contact no registry or git remote; what is not in the cache is an error
    #[arg(long)]
    offline: bool,
    /// Use only the toolchains in kernel-matrix.lock, and leave it unchanged
    #[arg(long)]
    locked: bool,
}

impl Registries {
    pub(super) fn store(&self) -> Result<Store> {
        store(Policy { offline: self.offline, locked: self.locked })
    }

    /// These flags, for another command line.
    pub(super) fn arguments(&self) -> Vec<String> {
        let flags = [("--offline", self.offline), ("--locked", self.locked)];
        flags.into_iter().filter(|(_, given)| *given).map(|(flag, _)| flag.to_owned()).collect()
    }
}

pub(super) fn store(policy: Policy) -> Result<Store> {
    exit::wind_down_on_signal();
    Ok(Store::new(Home::from_env()?, progress::observer()).with_policy(policy)?)
}
