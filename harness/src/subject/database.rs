//! Reads a `compile_commands.json`, and tells which of its folders belong to a toolchain.

mod spelling;

use std::{
    fs,
    path::{Path, PathBuf},
};

use kernel_matrix_cells::{BackEnd, InputError};
use lazy_regex::{regex_captures, regex_is_match};
use serde::Deserialize;

use self::spelling::Spelling;
use crate::sys::files::normalize;

#[derive(Clone)]
pub(crate) struct Database(pub(crate) Vec<Entry>);

#[derive(Clone)]
pub(crate) struct Entry {
    /// Relative to the subject's root.
    pub(crate) directory: PathBuf,
    pub(crate) compiler: &'static str,
    /// Without the compiler, the output and the host compiler.
    pub(crate) flags: Vec<Flag>,
}

#[derive(Clone)]
pub(crate) enum Flag {
    Plain(String),
    /// A folder of headers, after this option.
    Include(String, Headers),
}

#[derive(Clone, PartialEq)]
pub(crate) enum Headers {
    /// Holds the path below `torch/include`.
    Torch(String),
    Toolkit(String),
    Python,
    Other(String),
}

#[derive(Deserialize)]
struct Record {
    directory: PathBuf,
    file: PathBuf,
    arguments: Option<Vec<String>>,
    command: Option<String>,
}

impl Database {
    /// Reads the database at `path`, whose sources must be below `root`.
    pub(crate) fn parse(json: &str, path: &Path, root: &Path) -> Result<Self, InputError> {
        let records: Vec<Record> =
            serde_json::from_str(json).map_err(|e| InputError(e.to_string()))?;
        if records.is_empty() {
            return Err(InputError::new("it lists no command"));
        }
        let beside = path.parent().unwrap_or(root);
        let spelling = &mut Spelling::new(root);
        records
            .into_iter()
            .map(|record| Entry::new(record, beside, root, spelling))
            .collect::<Result<_, _>>()
            .map(Self)
    }

    pub(crate) fn uses_torch(&self) -> bool {
        let mut flags = self.0.iter().flat_map(|entry| &entry.flags);
        flags.any(|flag| matches!(flag, Flag::Include(_, Headers::Torch(_))))
    }

    pub(crate) fn back_end(&self) -> BackEnd {
        let uses = |compiler| self.0.iter().any(|entry| entry.compiler == compiler);
        let mut flags = self.0.iter().flat_map(|entry| &entry.flags);
        match flags.any(|flag| matches!(flag, Flag::Include(_, Headers::Toolkit(_)))) {
            _ if uses("hipcc") => BackEnd::Rocm,
            headers if headers || uses("nvcc") => BackEnd::Cuda,
            _ => BackEnd::Cpu,
        }
    }
}

impl Entry {
    fn new(
        record: Record,
        beside: &Path,
        root: &Path,
        spelling: &mut Spelling<'_>,
    ) -> Result<Self, InputError> {
        let name = record.file.display();
        let refuse = |why: &str| InputError(format!("the command for {name} {why}"));
        let directory = normalize(&spelling.path(&beside.join(&record.directory)));
        let file = normalize(&spelling.path(&directory.join(&record.file)));
        let inside = |path: &Path| {
            let outside = format!(
                "names {}, which is outside the subject; generate the file again",
                path.display()
            );
            path.strip_prefix(root).map(Path::to_owned).map_err(|_| refuse(&outside))
        };
        let argv = record.arguments.or_else(|| shlex::split(&record.command?));
        let argv = argv.ok_or_else(|| refuse("cannot be split into words"))?;
        let mut argv =
            expand_response_files(argv, &directory).map_err(|why| refuse(&why))?.into_iter();

        let program = argv.find(|word| !word.ends_with("ccache")).unwrap_or_default();
        let argv: Vec<_> = argv.map(|word| spelling.word(word)).collect();
        let is_hip = argv.windows(2).any(|pair| pair == ["-x", "hip"])
            || file.extension().is_some_and(|e| e == "hip");
        let compiler = match Path::new(&program).file_name().unwrap_or_default().to_string_lossy() {
            name if name.contains("nvcc") => "nvcc",
            name if name.contains("hipcc") || is_hip => "hipcc",
            name if name.contains("++") => "g++",
            name if regex_is_match!(r"(^|-)(g?cc|clang)(-[\d.]+)?$", &name) => "gcc",
            _ => return Err(refuse(&format!("runs `{program}`, which is no compiler known here"))),
        };
        inside(&file)?;
        Ok(Self { flags: flags(argv, &directory, root), directory: inside(&directory)?, compiler })
    }
}

/// Puts the contents of `@file` and `--options-file file` in their place.
fn expand_response_files(argv: Vec<String>, directory: &Path) -> Result<Vec<String>, String> {
    let mut expanded = Vec::new();
    let mut argv = argv.into_iter();
    while let Some(word) = argv.next() {
        let name = match word.as_str() {
            "--options-file" | "-optf" => argv.next(),
            other => ["@", "--options-file="]
                .iter()
                .find_map(|p| other.strip_prefix(p))
                .map(str::to_owned),
        };
        match name {
            Some(name) => {
                let contents = fs::read_to_string(directory.join(&name))
                    .ok()
                    .and_then(|text| shlex::split(&text));
                expanded.extend(contents.ok_or(format!("needs {name}, which cannot be read"))?);
            }
            None => expanded.push(word),
        }
    }
    Ok(expanded)
}

fn flags(argv: Vec<String>, directory: &Path, root: &Path) -> Vec<Flag> {
    let mut flags = Vec::new();
    let mut argv = argv.into_iter();
    while let Some(word) = argv.next() {
        let dropped = regex_captures!(
            r"^(?:-o|-MF|-MT|-ccbin|--compiler-bindir|--dependency-output|--sysroot|--rocm-path|--hip-path|--gcc-toolchain)(=.*)?$",
            &word
        );
        if let Some((_, value)) = dropped {
            if value.is_empty() {
                argv.next();
            }
        } else if let Some((_, option, folder)) = regex_captures!(r"^(-I|-isystem)=?(.*)$", &word) {
            let folder =
                if folder.is_empty() { argv.next().unwrap_or_default() } else { folder.to_owned() };
            flags.push(Flag::Include(option.to_owned(), Headers::at(folder, directory, root)));
        } else if !["-MD", "-MMD", "--generate-dependencies-with-compile"].contains(&word.as_str())
        {
            flags.push(Flag::Plain(word));
        }
    }
    flags
}

impl Headers {
    fn at(folder: String, directory: &Path, root: &Path) -> Self {
        let path = normalize(&directory.join(&folder));
        let has = |file: &str| path.join(file).exists();
        let foreign = !path.starts_with(root);
        let toolkit =
            regex_captures!(r"/(?:cuda|rocm)[^/]*/(?:targets/[^/]+/|hip/)?include(/.*)?$", &folder);
        match regex_captures!(r"/(?:lib)?torch/include(/.*)?$", &folder) {
            Some((_, below)) if foreign || has("ATen") || has("torch/all.h") => {
                Self::Torch(below.to_owned())
            }
            _ if has("cuda_runtime.h") || has("hip/hip_runtime.h") => Self::Toolkit(String::new()),
            _ if foreign && has("cub/cub.cuh") && path.ends_with("cccl") => {
                Self::Toolkit("/cccl".to_owned())
            }
            _ if has("Python.h") || (foreign && regex_is_match!(r"/include/python3", &folder)) => {
                Self::Python
            }
            _ => match toolkit {
                Some((_, below)) if foreign => Self::Toolkit(below.to_owned()),
                _ => Self::Other(folder),
            },
        }
    }
}
