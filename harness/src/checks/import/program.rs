//! Whether a program would start. The loader binds it as `ldd -r` does, and runs none of it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use kernel_matrix_cells::results::ModuleCheck;
use lazy_regex::{regex_captures, regex_is_match};

use super::{
    binary::Binary,
    failure::{Failure, Judge},
};
use crate::sys::process;

/// Gives the libraries that it was bound to.
pub(super) fn check(judge: &mut Judge<'_>, program: &Binary) -> Result<Vec<PathBuf>> {
    let (workspace, built) = (judge.builder.workspace, judge.built);
    let is_prebuilt = workspace.is_prebuilt(&program.path)?;
    let (Some(loader), false) = (&program.interpreter, is_prebuilt) else {
        judge.findings.modules.push(program.module(workspace, built, ModuleCheck::None, None));
        return Ok(Vec::new());
    };
    judge.findings.modules.push(program.module(workspace, built, ModuleCheck::Start, None));
    let mut command = workspace.command(loader)?;
    command.arg(&program.path).current_dir(workspace.scratch()).envs(&built.environment);
    command.envs(["LD_TRACE_LOADED_OBJECTS", "LD_BIND_NOW", "LD_WARN"].map(|name| (name, "1")));
    let finished = process::run(&mut command, workspace.limit())?;
    judge.findings.write_log(&format!("$ ldd -r {}", program.path.display()), &finished.output);

    let lines = || finished.output.lines();
    let absent = lines().find_map(|line| regex_captures!(r"^\s*(\S+) => not found", line));
    let unbound = lines().find(|line| regex_is_match!(r"undefined symbol: |' not found", line));
    let message = match (absent, unbound) {
        (Some((_, name)), _) => format!("{name}: cannot open shared object file"),
        (None, Some(line)) => line.to_owned(),
        (None, None) if !finished.succeeded() => finished.tail(),
        (None, None) => {
            let found = lines().filter_map(|line| regex_captures!(r"(/.*) \(0x", line));
            return Ok(found.flat_map(|(_, file)| Path::new(file).canonicalize()).collect());
        }
    };
    judge.binary(program, &Failure::saying(message))?;
    Ok(Vec::new())
}
