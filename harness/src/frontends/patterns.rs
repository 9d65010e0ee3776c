//! The files that a target's `sources` name.

use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};
use glob::{MatchOptions, Pattern};
use walkdir::WalkDir;

use crate::sys::{files::text, limits::TREE_ENTRIES};

/// What `pattern` matches from `project`, in order. A link that leads nowhere counts, as in a shell.
pub(super) fn expand(project: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let whole = project.join(pattern);
    if whole.is_file() || (whole.is_symlink() && !whole.exists()) {
        return Ok(vec![whole]);
    }
    let parts: Vec<_> = Path::new(pattern).components().collect();
    let is_plain = |part: &&Component<'_>| !text(part.as_ref()).contains(['*', '?', '[']);
    let (plain, rest) = parts.split_at(parts.iter().take_while(is_plain).count());
    let top = project.join(PathBuf::from_iter(plain));
    let wanted = Pattern::new(&text(&PathBuf::from_iter(rest)))?;
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    let depth = if pattern.contains("**") { usize::MAX } else { rest.len() };

    let mut found = Vec::new();
    let walk = WalkDir::new(&top).follow_links(true).max_depth(depth);
    for (count, entry) in walk.into_iter().enumerate() {
        ensure!(count <= TREE_ENTRIES, "`{pattern}` leads through more than {TREE_ENTRIES} files");
        let path = match entry {
            Ok(entry) if entry.file_type().is_dir() => continue,
            Ok(entry) => entry.into_path(),
            Err(error) if error.loop_ancestor().is_some() => continue,
            Err(error) => match error.path() {
                Some(path) if !path.exists() => path.to_owned(),
                _ => return Err(error.into()),
            },
        };
        let name = path.strip_prefix(&top)?;
        if path != top && wanted.matches_with(&text(name), options) && !is_side_file(name) {
            ensure!(
                name.to_str().is_some(),
                "the name of {} is not UTF-8; rename it",
                name.display()
            );
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}

/// Whether it is what macOS or Emacs keeps beside a source.
fn is_side_file(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("._") || name.starts_with(".#")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::files;

    #[test]
    fn a_pattern_follows_links_once_and_keeps_those_that_lead_nowhere() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path();
        for name in ["a.c", "._a.c", "[1].c", "d/b.c", "d/.e/c.c", "d/folder.c/x.h"] {
            files::create(&top.join(name), "").unwrap();
        }
        for (link, to) in [("gone.c", "nowhere"), (".#a.c", "me"), ("l", "d"), ("d/up", "..")] {
            files::symlink(to, &top.join(link)).unwrap();
        }
        let names = |pattern| {
            let found = expand(top, pattern).unwrap();
            Vec::from_iter(found.iter().map(|file| text(file.strip_prefix(top).unwrap()))).join(" ")
        };
        assert_eq!(names("./*.c"), "[1].c a.c gone.c");
        assert_eq!(names("**/[a-c].c"), "a.c d/.e/c.c d/b.c l/.e/c.c l/b.c");
        assert_eq!(names("*/*.c"), "d/b.c l/b.c");
        assert_eq!(names("d/up/?.c"), "d/up/a.c");
        assert_eq!([names("[1].c"), names("gone.c")], ["[1].c", "gone.c"]);
        assert_eq!([names("absent/*.c"), names("absent.c"), names("d")], ["", "", ""]);
    }

    #[test]
    fn six_folders_with_a_million_ways_through_them_are_refused() {
        let folder = tempfile::tempdir().unwrap();
        for (level, way) in (0..5).flat_map(|level| (0..20).map(move |way| (level, way))) {
            let link = folder.path().join(format!("{level}/{way}"));
            files::symlink(format!("../{}", level + 1), &link).unwrap();
        }
        let error = expand(folder.path(), "**/*.c").unwrap_err();
        assert!(error.to_string().contains("more than 100000"), "{error}");
    }
}
