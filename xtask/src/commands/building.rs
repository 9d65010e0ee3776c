//! The flags that say how cells are built.

use std::{num::NonZero, path::Path};

use anyhow::Result;
use kernel_matrix_harness::Options;

use super::{program, runner};

#[derive(clap::Args)]
pub(super) struct Building {
    /// Compilers to run at once [default: what the cores and the memory allow]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZero<usize>>,
}

impl Building {
    pub(super) fn options(&self, out: &Path) -> Result<Options> {
        let (out, program) = (out.to_owned(), program().to_owned());
        Ok(Options { jobs: self.jobs, out, runner: runner()?, program })
    }

    /// These flags as words of a command line.
    pub(super) fn arguments(&self) -> Vec<String> {
        self.jobs.iter().flat_map(|jobs| ["--jobs".to_owned(), jobs.to_string()]).collect()
    }
}
