//! How much of a build is really compiled: `--until setup` and `--only`.

use std::path::Path;

use glob::Pattern;

use super::CompilerCommand;
use crate::{cell::Workspace, sys::files::text};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Scope {
    #[default]
    Whole,
    /// No source is compiled.
    Setup,
    /// Only the sources that one of these matches, by path, by a folder above, or by file name.
    Only(Vec<Pattern>),
}

impl Scope {
    /// Whether a command that is no probe runs as it is.
    pub(super) fn includes(&self, command: &CompilerCommand, workspace: &Workspace<'_>) -> bool {
        let patterns = match self {
            Self::Whole => return true,
            Self::Setup => return false,
            Self::Only(patterns) => patterns,
        };
        let is_chosen = |source: &Path| {
            let name = workspace.paths.name(source);
            let (path, file) = (Path::new(&name), Path::new(&name).file_name().map(Path::new));
            path.ancestors().chain(file).any(|part| patterns.iter().any(|p| p.matches_path(part)))
        };
        command.sources.iter().any(|source| is_chosen(source))
    }

    /// The flags that ask for it.
    pub fn arguments(&self) -> Vec<String> {
        match self {
            Self::Whole => Vec::new(),
            Self::Setup => vec!["--until".to_owned(), "setup".to_owned()],
            Self::Only(patterns) => patterns
                .iter()
                .flat_map(|pattern| ["--only".to_owned(), pattern.to_string()])
                .collect(),
        }
    }
}

/// A command that writes an empty object or library where `command` would write its own, so that
/// the build goes on.
pub(super) fn placeholder(command: &CompilerCommand, workspace: &Workspace<'_>) -> CompilerCommand {
    let output = command.output().map_or("/dev/null".to_owned(), |file| text(&file));
    let is_object = !command.links() || command.has(&["-dlink", "--device-link", "-r"]);
    let kind: &[&str] = if is_object { &["-c"] } else { &["-shared", "-nostdlib"] };
    let mut argv = vec![workspace.toolchain.program("gcc")];
    argv.extend(
        kind.iter().chain(&["-x", "assembler", "/dev/null", "-o"]).map(ToString::to_string),
    );
    argv.push(output);
    // CMake rewrites the run path that it asked for when it installs, and stops without it.
    if !is_object {
        let run_paths = command.all_argv().filter(|one| one.starts_with("-Wl,-rpath,"));
        argv.extend(run_paths.map(str::to_owned));
    }
    CompilerCommand::parse(argv, command.cwd.clone(), command.env.clone())
}
