//! The projects below a folder that builds nothing itself.

use std::path::{Path, PathBuf};

use kernel_matrix_cells::{CONFIG_FILE, InputError};
use lazy_regex::regex_is_match;

use super::{Subject, contents::contents};
use crate::sys::files::text;

const MOST_NAMED: usize = 8;

impl Subject {
    /// How to name the projects below this one, if there are any.
    pub(crate) fn subfolder_hint(&self) -> Option<String> {
        hint(&self.root, &self.project, &self.cache)
    }
}

/// Adds that hint to the refusal of a folder in which no build was found.
pub(super) fn add_hint(
    error: anyhow::Error,
    root: &Path,
    project: &Path,
    cache: &Path,
) -> anyhow::Error {
    match (error.downcast_ref::<InputError>(), hint(root, project, cache)) {
        (Some(refusal), Some(hint)) => InputError(format!("{refusal}; {hint}")).into(),
        _ => error,
    }
}

fn hint(root: &Path, project: &Path, cache: &Path) -> Option<String> {
    let names = contents(root, Some(cache), None).ok()?.into_iter().map(|(name, _)| name);
    let names: Vec<_> = names.filter(|name| name.starts_with(project)).collect();
    let with = |is_wanted: fn(&str) -> bool| {
        Vec::from_iter(names.iter().filter(|name| is_wanted(&text(name))))
    };
    let sources = with(|name| regex_is_match!(r"\.(c|cc|cpp|cxx|cu|hip|pyx)$", name));
    let gpu_sources = with(|name| regex_is_match!(r"\.(cu|hip)$", name));
    let holds = |folder: &Path, files: &[&PathBuf]| files.iter().any(|at| at.starts_with(folder));

    let builds = names.iter().filter(|name| starts_project(&root.join(name)));
    let mut folders: Vec<_> = builds.filter_map(|name| name.parent()).collect();
    folders.retain(|folder| *folder != project && holds(folder, &sources));
    folders.sort_by_cached_key(|at| (!holds(at, &gpu_sources), at.components().count(), *at));
    folders.dedup();

    let named = folders.iter().take(MOST_NAMED).map(|at| format!("#subdirectory={}", at.display()));
    let named = Vec::from_iter(named).join(", ");
    match folders.len() {
        0 => None,
        1 => Some(format!("a subfolder has a project, which SUBJECT{named} checks")),
        2..=MOST_NAMED => Some(format!("subfolders have projects; add to SUBJECT one of {named}")),
        all => Some(format!("{all} subfolders have projects; add to SUBJECT one such as {named}")),
    }
}

/// Whether a file is the top of a build, and not a part of one above it.
fn starts_project(file: &Path) -> bool {
    match file.file_name().and_then(|name| name.to_str()) {
        Some("setup.py" | "pyproject.toml" | "build.toml" | CONFIG_FILE) => true,
        Some("CMakeLists.txt" | "meson.build") => {
            let bytes = std::fs::read(file).unwrap_or_default();
            regex_is_match!(r"(?im)^\s*project\s*\(", &String::from_utf8_lossy(&bytes))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::files;

    #[test]
    fn projects_with_gpu_code_come_first_and_those_with_no_code_are_left_out() {
        let top = tempfile::tempdir().unwrap();
        let names = "setup.py docs/setup.py cpu/setup.py cpu/a.c models/rope/setup.py \
                     models/rope/pyproject.toml models/rope/src/k.cu models/rope/src/CMakeLists.txt";
        names.split(' ').for_each(|name| files::create(&top.path().join(name), "").unwrap());
        let below = |project: &str| hint(top.path(), project.as_ref(), "".as_ref());
        assert!(below("").unwrap().ends_with("of #subdirectory=models/rope, #subdirectory=cpu"));
        assert!(below("models").unwrap().contains("SUBJECT#subdirectory=models/rope "));
        assert_eq!(below("models/rope"), None);
    }
}
