//! The flags that say how cells are built.

use std::{num::NonZero, path::Path};

use anyhow::{Result, ensure};
use glob::Pattern;
use kernel_matrix_cells::InputError;
use kernel_matrix_harness::{Options, Scope, Size};

use super::{program, runner};

#[derive(clap::Args)]
pub(super) struct BuildArgs {
    /// Compilers to run at once [default: what the cores and the memory allow]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZero<usize>>,
    /// The memory that all the compilers together may hold, such as 6G [default: what is free]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Size>,
    /// Run every command as it is, with no build cache
    #[arg(long)]
    exact: bool,
    /// Let the subject's code write only in its cell's folder, and hide your home from it
    #[arg(long)]
    sandbox: bool,
    /// Check the likeliest failures first, and stop at the first
    #[arg(long)]
    fail_fast: bool,
    /// Build only the lowest and the highest architecture, and say which that leaves unchecked
    #[arg(long)]
    arch_ends: bool,
    /// Stop after `setup`: list the sources and architectures, and compile none
    #[arg(long, value_name = "STAGE", value_parser = ["setup"], hide_possible_values = true)]
    until: Option<String>,
    /// Compile only the sources that match, by path, folder or file name; may be repeated
    #[arg(long, value_name = "PATTERN", conflicts_with = "until")]
    only: Vec<Pattern>,
}

impl BuildArgs {
    /// For a command that goes on from failures, and needs each cell whole.
    pub(super) fn require_whole_run(&self) -> Result<()> {
        ensure!(
            !self.fail_fast,
            InputError::new("--fail-fast is for `matrix` and `feedstock` alone")
        );
        ensure!(
            self.scope() == Scope::Whole,
            InputError::new("--until and --only are for `matrix` and `feedstock` alone")
        );
        Ok(())
    }

    pub(super) fn options(&self, out: &Path) -> Result<Options> {
        let (out, program) = (out.to_owned(), program().to_owned());
        let Self { jobs, memory, exact, sandbox, fail_fast, arch_ends, .. } = *self;
        let scope = self.scope();
        Ok(Options {
            jobs,
            memory,
            exact,
            sandbox,
            fail_fast,
            arch_ends,
            scope,
            out,
            runner: runner()?,
            program,
        })
    }

    /// These flags, for another command line.
    pub(super) fn arguments(&self) -> Vec<String> {
        let jobs = self.jobs.map(|jobs| ["--jobs".to_owned(), jobs.to_string()]);
        let memory = self.memory.map(|size| ["--memory".to_owned(), format!("{}B", size.0)]);
        let switches = [
            ("--exact", self.exact),
            ("--sandbox", self.sandbox),
            ("--fail-fast", self.fail_fast),
            ("--arch-ends", self.arch_ends),
        ];
        let switches =
            switches.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.to_owned());
        jobs.into_iter()
            .chain(memory)
            .flatten()
            .chain(switches)
            .chain(self.scope().arguments())
            .collect()
    }

    fn scope(&self) -> Scope {
        match (&self.until, self.only.is_empty()) {
            (Some(_), _) => Scope::Setup,
            (None, false) => Scope::Only(self.only.clone()),
            (None, true) => Scope::Whole,
        }
    }
}
