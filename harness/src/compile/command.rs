//! A compiler's command line, which is split into arguments once.

use std::path::{Path, PathBuf};

use kernel_matrix_cells::{Arch, Cell};
use lazy_regex::{regex, regex_captures, regex_is_match};
use serde::Deserialize;

use crate::sys::process::shell_line;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Driver {
    Gcc,
    Nvcc,
    Hipcc,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub(crate) struct CompilerCommand {
    line: String,
    argv: Vec<String>,
}

impl From<String> for CompilerCommand {
    fn from(line: String) -> Self {
        Self { argv: shlex::split(&line).unwrap_or_default(), line }
    }
}

impl CompilerCommand {
    pub(crate) fn new(argv: Vec<String>) -> Self {
        Self { line: shell_line(&argv), argv }
    }

    /// As the shell gets it.
    pub(crate) fn line(&self) -> &str {
        &self.line
    }

    pub(crate) fn argv(&self) -> &[String] {
        &self.argv
    }

    pub(crate) fn push(&mut self, argument: &str) {
        self.line = format!("{} {}", self.line.trim_end(), shell_line([argument]));
        self.argv.push(argument.to_owned());
    }

    /// Whether the shell does no more than split it.
    pub(super) fn is_plain(&self) -> bool {
        let unquoted = regex!(r#"'[^']*'|"[^"$`]*"|\\."#).replace_all(&self.line, "");
        !unquoted.trim().contains(|c| "$`;|&<>*?[(){~\n".contains(c))
    }

    /// Whether any of its arguments is this compiler, as behind a launcher.
    pub(crate) fn runs(&self, driver: Driver) -> bool {
        self.argv.iter().any(|argument| Driver::of(argument) == Some(driver))
    }

    pub(crate) fn runs_gpu_compiler(&self) -> bool {
        self.runs(Driver::Nvcc) || self.runs(Driver::Hipcc)
    }

    pub(crate) fn links_gpu_runtime(&self) -> bool {
        self.argv.iter().any(|a| a.starts_with("-lcudart") || a == "-lamdhip64")
    }

    pub(crate) fn has_device_debug(&self) -> bool {
        self.argv.iter().any(|argument| argument == "-G" || argument == "--device-debug")
    }

    /// The program, and each host compiler that it is given.
    pub(super) fn compilers(&self) -> Vec<&str> {
        let mut argv = self.argv.iter().map(String::as_str);
        let mut programs = Vec::from_iter(argv.find(|program| !program.ends_with("ccache")));
        while let Some(argument) = argv.next() {
            match regex_captures!(r"^(?:-ccbin|--compiler-bindir)(=.*)?$", argument) {
                Some((_, "")) => programs.extend(argv.next()),
                Some((_, value)) => programs.push(&value[1..]),
                None => {}
            }
        }
        programs.retain(|program| !program.is_empty());
        programs
    }

    /// The architectures that it generates code for.
    pub(super) fn architectures(&self) -> impl Iterator<Item = &str> {
        let names = regex!(r"\b(sm_\d+[af]?|gfx[0-9a-f]{3,4})\b");
        let flags = self.argv.iter().filter(|argument| !argument.contains('/'));
        flags.flat_map(|flag| names.find_iter(flag)).map(|name| name.as_str())
    }

    pub(super) fn include_folders(&self) -> Vec<&str> {
        let (mut argv, mut folders) = (self.argv.iter(), Vec::new());
        while let Some(argument) = argv.next() {
            match regex_captures!(r"^-(?:I|isystem|iquote|idirafter)=?(.*)", argument) {
                Some((_, "")) => folders.extend(argv.next().map(String::as_str)),
                Some((_, folder)) => folders.push(folder),
                None => {}
            }
        }
        folders
    }

    /// The folders that it names with `-L`, and those of the libraries that it names by path.
    pub(crate) fn library_folders(&self) -> Vec<PathBuf> {
        let (mut argv, mut folders) = (self.argv.iter(), Vec::new());
        while let Some(argument) = argv.next() {
            folders.extend(match argument.strip_prefix("-L") {
                Some("") => argv.next().map(PathBuf::from),
                Some(folder) => Some(folder.into()),
                None if argument.contains(".so") => {
                    Path::new(argument).parent().map(Path::to_owned)
                }
                None => None,
            });
        }
        folders
    }
}

impl Driver {
    pub(super) fn of(program: &str) -> Option<Self> {
        match Path::new(program).file_name()?.to_str()? {
            "nvcc" => Some(Self::Nvcc),
            "hipcc" => Some(Self::Hipcc),
            name if regex_is_match!(r"(^|-)(gcc|g\+\+|cc|c\+\+)$", name) => Some(Self::Gcc),
            _ => None,
        }
    }
}

/// A device compiler's command with the user's architectures, or else its own, or the default.
pub(crate) fn with_architectures(cell: &Cell, argv: Vec<String>) -> Vec<String> {
    const FLAGS: [&str; 9] = [
        "-gencode",
        "--generate-code",
        "-arch",
        "--gpu-architecture",
        "-code",
        "--gpu-code",
        "--offload-arch",
        "--amdgpu-target",
        "--cuda-gpu-arch",
    ];
    let (mut rest, mut own) = (Vec::new(), Vec::new());
    let mut argv = argv.into_iter();
    while let Some(word) = argv.next() {
        match word.split_once('=') {
            Some((flag, _)) if FLAGS.contains(&flag) => own.push(word),
            None if FLAGS.contains(&word.as_str()) => {
                own.extend([word].into_iter().chain(argv.next()))
            }
            _ => rest.push(word),
        }
    }
    // `native` means this machine's card, and it has none.
    if cell.arch.is_empty() && !own.is_empty() && !own.iter().any(|w| w.ends_with("native")) {
        rest.extend(own);
    } else {
        rest.extend(cell.architectures().iter().map(Arch::flag));
    }
    rest
}
