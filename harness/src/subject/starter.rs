//! `init`: a commented configuration to start from.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use kernel_matrix_cells::{CONFIG_FILE, InputError};
use lazy_regex::regex_is_match;
use walkdir::WalkDir;

use super::{Build, contents::is_litter};
use crate::sys::files::text;

/// Writes a configuration in `folder`, with a target if that has sources and no build of its own.
pub fn write_starter(folder: &Path) -> Result<PathBuf> {
    let sources = if Build::is_in(folder) { Vec::new() } else { sources(folder) };
    let includes_torch = |source: &String| {
        let text = fs::read_to_string(folder.join(source)).unwrap_or_default();
        regex_is_match!(r#"#\s*include\s*[<"](torch|ATen|c10)/"#, &text)
    };
    let (off, listed) = match sources.is_empty() {
        true => ("# ", vec!["src/*.cu".to_owned()]),
        false => ("", sources.clone()),
    };
    let include_dirs = folder.join("include").is_dir().then_some("include");
    let target = format!(
        "# In place of a build of the project's own, each target is one shared library.\n\
         {off}[[target]]\n{off}name = \"kernels\"\n{off}sources = {}\n{off}torch = {}\n{off}include-dirs = {}\n\
         # defines = [\"NDEBUG\"]\n# cxx-flags = [\"-O2\"]\n# nvcc-flags = [\"--use_fast_math\"]\n\
         # hipcc-flags = []\n# libraries = [\"cublas\"]\n# link-flags = []\n\
         # back-ends = [\"cuda\", \"rocm\"]\n",
        toml::Value::from(listed),
        sources.iter().any(includes_torch),
        toml::Value::from(Vec::from_iter(include_dirs)),
    );

    let path = folder.join(CONFIG_FILE);
    let file = fs::File::create_new(&path);
    let mut file =
        file.map_err(|error| InputError(format!("cannot make {}: {error}", path.display())))?;
    let written = file.write_all((include_str!("starter.toml").to_owned() + &target).as_bytes());
    // A part of one would be taken for the user's own.
    written
        .inspect_err(|_| drop(fs::remove_file(&path)))
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

/// The CUDA, HIP and C++ sources below `folder`. Where there is CUDA, HIP is taken for its copy.
fn sources(folder: &Path) -> Vec<String> {
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter();
    let entries = entries
        .filter_entry(|entry| {
            entry.depth() == 0 || !(entry.file_type().is_dir() && is_litter(entry.path()))
        })
        .flatten();
    let mut all: Vec<_> =
        entries.filter_map(|e| Some(text(e.path().strip_prefix(folder).ok()?))).collect();
    let has_cuda = all.iter().any(|name| name.ends_with(".cu"));
    all.retain(|name| {
        regex_is_match!(r"\.(cu|cpp|cc|cxx)$", name) || (name.ends_with(".hip") && !has_cuda)
    });
    all
}
