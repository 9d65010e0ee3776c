//! A compiler command that a build ran, and what came of it.

use std::path::{Path, PathBuf};

use lazy_regex::{regex, regex_is_match};

use super::CompilerCommand;
use crate::{
    cell::{PathMapper, Workspace},
    sys::{files::text, process::Finished},
};

#[derive(Clone)]
pub(crate) struct Record {
    pub(crate) command: CompilerCommand,
    /// How it ended, or why it could not be checked.
    pub(super) result: Result<Finished, String>,
    pub(super) provenance: CompileProvenance,
    /// Whether a build system ran it to learn about the compiler.
    pub(crate) is_probe: bool,
    /// Another name for the object that it made, which lasts though the build may clean up.
    pub(crate) object: Option<PathBuf>,
    /// Its request and its end, on a count of the cell's requests.
    pub(super) started: usize,
    pub(super) ended: usize,
}

/// How a command's result came about.
#[derive(Clone, Default)]
pub(super) struct CompileProvenance {
    pub(super) is_reused: bool,
    /// Whether the run's scope left it out, so that its output is an empty one.
    pub(super) is_skipped: bool,
    /// Whether it depends on nothing but the subject and the toolchains.
    pub(super) is_closed: bool,
    /// Each of nvcc's passes, and whether it ran or was reused.
    pub(super) passes: Vec<String>,
}

impl Record {
    pub(crate) fn succeeded(&self) -> bool {
        self.result.as_ref().is_ok_and(Finished::succeeded)
    }

    /// Whether the run's scope left it out.
    pub(crate) fn is_skipped(&self) -> bool {
        self.provenance.is_skipped
    }

    pub(crate) fn printed(&self) -> &str {
        self.result.as_ref().map_or("", |finished| &finished.output)
    }

    /// The name of the source that it compiles.
    pub(crate) fn unit(&self, paths: &PathMapper) -> Option<String> {
        Some(paths.name(self.command.source()?))
    }

    /// What it does, for a message.
    pub(super) fn what(&self, paths: &PathMapper) -> String {
        let output = self.command.output().unwrap_or_default();
        match self.unit(paths) {
            Some(source) => format!("compiling {source}"),
            None => format!("linking {}", output.file_name().unwrap_or_default().display()),
        }
    }

    /// Whether it did again, and with success, what `earlier` had tried.
    pub(super) fn supersedes(&self, earlier: &Self) -> bool {
        let (own, other) = (&self.command, &earlier.command);
        let is_same = own.sources == other.sources && own.output() == other.output();
        is_same && self.started > earlier.ended && self.succeeded()
    }
}

/// Whether a file is where CMake, Meson or autoconf keeps its trials.
pub(crate) fn is_trial(file: &Path, workspace: &Workspace<'_>) -> bool {
    is_trial_name(&text(file.strip_prefix(&workspace.folder).unwrap_or(file)))
}

fn is_trial_name(name: &str) -> bool {
    regex_is_match!(
        r"(^|/)(CMakeFiles/(CMakeScratch|CMakeTmp|_CMakeLTOTest|Check\w+/|Find\w+/|ShowIncludes/|[\d.]+(-\w+)?/)|cmTC_[0-9a-f]{5}\b|__cmake_determine_cuda$|meson-private/|conftest[.\w]*$)",
        name
    )
}

/// A build system keeps its trials apart, and a `setup.py` puts its own among the temporary files.
/// A whole build that is made there lies deeper.
pub(super) fn is_probe(command: &CompilerCommand, workspace: &Workspace<'_>) -> bool {
    let is_temporary = |file: &Path| {
        let below = file.strip_prefix(workspace.scratch()).or(file.strip_prefix("/tmp"));
        let is_ours = file.starts_with(workspace.sources());
        !is_ours && below.is_ok_and(|name| name.components().count() <= 2)
    };
    let output = command.output();
    let mut files = command.inputs().chain(output.clone()).chain([command.cwd.join("_")]);
    asks_for_version(command)
        || files.any(|file| is_trial(&file, workspace))
        || match command.source() {
            Some(source) => is_temporary(source),
            None => output.is_some_and(|file| is_temporary(&file) && !text(&file).contains(".so")),
        }
}

/// nvcc passes such a question on to its host compiler only if it is given a source.
fn asks_for_version(command: &CompilerCommand) -> bool {
    command.matches(regex!(r"^(-Xcompiler=|-Wl,)?-(-version|dump(full)?version|dumpmachine)( |$)"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compile::command::tests::parse;

    #[test]
    fn a_question_is_no_compile_though_it_names_a_source() {
        assert!(asks_for_version(&parse("nvcc .c -Xcompiler --version")));
        assert!(asks_for_version(&parse("nvcc .c -Xcompiler '-dumpfullversion -dumpversion'")));
        assert!(!asks_for_version(&parse("g++ a.c -Wl,--version-script=a.map")));
    }

    #[test]
    fn a_target_is_no_trial_whatever_its_name() {
        for (name, is_trial) in [
            ("tree/CMakeFiles/4.1.2/CompilerIdCUDA/a.out", true),
            ("tree/CMakeFiles/CMakeScratch/TryCompile-x/src.c", true),
            ("tree/detect/CMakeFiles/cmTC_0a1b2.dir/d.cu.o", true),
            ("tree/CMakeFiles/FindOpenMP/ompver_C.bin", true),
            ("tree/meson-private/sanitycheckcuda.cu", true),
            ("subject/__cmake_determine_cuda", true),
            ("subject/conftest.c", true),
            ("tree/CMakeFiles/CheckIPO.dir/a.cu.o", false),
            ("tree/CMakeFiles/FindPeaks.dir/a.cu.o", false),
            ("tree/libk.so.p/k.cu.o", false),
        ] {
            assert_eq!(is_trial_name(name), is_trial, "{name}");
        }
    }
}
