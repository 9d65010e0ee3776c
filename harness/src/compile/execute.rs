//! Runs a compiler in a slot of the pool.

use std::{io::Read, path::Path};

use anyhow::{Result, ensure};

use super::{CompilerCommand, Driver, shim::IN_COMPILER};
use crate::{
    cell::Workspace,
    sys::{
        files::text,
        pool::URGENT,
        process::{Finished, MOST_BYTES, shell_line},
    },
    toolchain::Environment,
};

/// Runs the programs of one compiler command.
#[derive(Clone, Copy)]
pub(super) struct Executor<'a> {
    pub(super) workspace: &'a Workspace<'a>,
    /// An estimate of the command's time, as the longest goes first.
    pub(super) rank: u64,
    /// Whether the result is of no more use.
    pub(super) is_abandoned: &'a (dyn Fn() -> bool + Sync),
}

/// What a command wrote to standard output, which is seldom anything, and how it ended.
pub(super) type Streams = (Vec<u8>, Finished);

impl Executor<'_> {
    /// Runs a command as it is.
    pub(super) fn run(&self, command: &CompilerCommand) -> Result<Streams> {
        self.start("exec \"$0\" \"$@\"", &command.argv, &command.cwd, &command.env)
    }

    /// Runs one command, as a line of the shell gives it.
    pub(super) fn shell(&self, line: &str, cwd: &Path, env: &Environment) -> Result<Streams> {
        self.start(&format!("exec {line}"), &[], cwd, env)
    }

    /// The same for work that others wait for.
    pub(super) fn urgent(self) -> Self {
        Self { rank: URGENT, ..self }
    }

    fn start(
        &self,
        script: &str,
        argv: &[String],
        cwd: &Path,
        env: &Environment,
    ) -> Result<Streams> {
        let stdout = tempfile::NamedTempFile::new_in(self.workspace.scratch())?;
        let mut command = self.workspace.command("/bin/sh")?;
        command.arg("-c").arg(format!("{script} >{}", shell_line([text(stdout.path())])));
        // Huge pages for `malloc` save a compiler a tenth of its time, and change nothing else.
        command.env("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1");
        command.args(argv).current_dir(cwd).envs(env).env(IN_COMPILER, "1");
        let is_flooded = || stdout.as_file().metadata().is_ok_and(|file| file.len() > MOST_BYTES);
        let is_stopped = || (self.is_abandoned)() || is_flooded();
        let finished =
            self.workspace.pool.run(self.rank, &mut command, self.workspace.limit(), &is_stopped);
        ensure!(!is_flooded(), "it was stopped after printing more than {} MiB", MOST_BYTES >> 20);
        let mut bytes = Vec::new();
        stdout.as_file().read_to_end(&mut bytes)?;
        Ok((bytes, finished?))
    }
}

/// An estimate of a command's time. Others wait for a link.
pub(super) fn rank(command: &CompilerCommand) -> u64 {
    let Some(source) = command.source() else { return URGENT };
    let architectures = command.architectures().count() as u64;
    let passes = if command.driver == Driver::Gcc { 1 } else { 3 + 2 * architectures };
    passes * (100_000 + source.metadata().map_or(0, |file| file.len()))
}

/// A shell script that runs a command just as the harness does.
pub(super) fn script(command: &CompilerCommand) -> String {
    let variables = command.env.iter().map(|(name, value)| format!("{name}={value}"));
    let variables: String =
        variables.map(|pair| format!("  {} \\\n", shell_line([pair]))).collect();
    format!(
        "#!/bin/sh\ncd {} && exec env -i {IN_COMPILER}=1 \\\n{variables}  {}\n",
        shell_line([text(&command.cwd)]),
        shell_line(&command.argv),
    )
}
