//! The flags that say where toolchains may come from.

use anyhow::Result;
use kernel_matrix_harness::{Home, Store};

use crate::{exit, progress};

#[derive(clap::Args)]
pub(super) struct Registries {}

impl Registries {
    pub(super) fn store(&self) -> Result<Store> {
        exit::wind_down_on_signal();
        Ok(Store::new(Home::from_env()?, progress::observer()))
    }

    /// These flags as words of a command line.
    pub(super) fn arguments(&self) -> Vec<String> {
        Vec::new()
    }
}
