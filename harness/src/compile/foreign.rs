//! A build that picks a compiler of the machine says nothing about the cell's.

use std::path::Path;

use anyhow::{Result, bail};
use kernel_matrix_cells::Toolkit;
use lazy_regex::regex_captures;
use object::{Object, ObjectSection, ReadCache};

use super::{CompilerCommand, shim::IN_COMPILER};
use crate::{
    cell::{Origin, Workspace},
    sys::{files, process},
};

/// An error if nvcc is given another host compiler, or a link takes another compiler's objects.
pub(super) fn reject_foreign_tools(
    workspace: &Workspace<'_>,
    command: &CompilerCommand,
) -> Result<()> {
    if let Some(host) = command.host_compiler().filter(|host| host.exists())
        && !leads_to_cells_gcc(workspace, &host, command)
    {
        bail!("the build runs `{}`, and not this cell's compiler", host.display());
    }
    if command.links() {
        let is_object = |file: &Path| file.extension().is_some_and(|end| end == "o");
        let mut objects = command.inputs().filter(|file| is_object(file));
        objects.try_for_each(|object| reject_foreign_code(workspace, &object))?;
    }
    Ok(())
}

/// Whether a program is the cell's gcc, its shim, or a link or wrapper that leads to either.
fn leads_to_cells_gcc(
    workspace: &Workspace<'_>,
    program: &Path,
    command: &CompilerCommand,
) -> bool {
    if program.starts_with(workspace.shims()) || workspace.origin(program) == Origin::Toolchain {
        return true;
    }
    let Ok(mut ask) = workspace.command(program) else { return false };
    ask.arg("-print-libgcc-file-name").envs(&command.env).env(IN_COMPILER, "1");
    let runtime = process::run(&mut ask, workspace.limit()).and_then(|asked| asked.checked());
    runtime.is_ok_and(|file| workspace.origin(file.trim().as_ref()) == Origin::Toolchain)
}

/// An error if a binary was made in this build, and only by compilers that are not the cell's.
pub(crate) fn reject_foreign_code(workspace: &Workspace<'_>, binary: &Path) -> Result<()> {
    let makers = compilers_of(binary).unwrap_or_default();
    let version = workspace.toolchain.gcc_version.to_string();
    let has_clang = matches!(workspace.cell.toolkit, Toolkit::Rocm(_));
    let is_cells =
        |maker: &String| maker.contains(&version) || (has_clang && maker.contains("clang"));
    match makers.first() {
        Some(maker) if !makers.iter().any(is_cells) && !workspace.is_prebuilt(binary)? => bail!(
            "{} was made by `{maker}`, and not this cell's compiler",
            files::text(binary.file_name().unwrap_or_default().as_ref())
        ),
        _ => Ok(()),
    }
}

/// An error if a build that linked nothing through the shims has a binary with another compiler's
/// start-up code in it.
pub(crate) fn reject_foreign_link(workspace: &Workspace<'_>, binary: &Path) -> Result<()> {
    let version = workspace.toolchain.gcc_version.to_string();
    let is_other = |maker: &String| maker.starts_with("GCC:") && !maker.contains(&version);
    match compilers_of(binary).unwrap_or_default().into_iter().find(is_other) {
        Some(maker) if !workspace.is_prebuilt(binary)? => bail!(
            "{} was linked by `{maker}`, and not this cell's compiler",
            binary.file_name().unwrap_or_default().display()
        ),
        _ => Ok(()),
    }
}

/// The compilers that signed a binary's `.comment` section.
fn compilers_of(binary: &Path) -> Option<Vec<String>> {
    let data = ReadCache::new(std::fs::File::open(binary).ok()?);
    let file = object::File::parse(&data).ok()?;
    let comment = String::from_utf8_lossy(file.section_by_name(".comment")?.data().ok()?);
    let is_compiler = |entry: &&str| entry.starts_with("GCC:") || entry.contains("clang version");
    Some(comment.split('\0').filter(is_compiler).map(str::to_owned).collect())
}

/// The compiler of the machine that a build's output shows it to have run, if any.
pub(super) fn in_output(output: &str) -> Option<&str> {
    let found = regex_captures!(
        r"(?m)^\s*(?:\[\d+/\d+\] )?((?:/usr(?:/local)?)?/bin/(?:[\w-]+-)?(?:gcc|g\+\+|cc|c\+\+|clang|clang\+\+)(?:-[\d.]+)?|(?:gcc|g\+\+)-\d+|clang(?:\+\+)?(?:-\d+)?) -",
        output
    );
    found.map(|(_, program)| program)
}
