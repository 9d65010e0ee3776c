//! Paths that reach the subject through a linked folder, as those made from a shell's `$PWD` may.
//!
//! Left as they are, they would lead a cell to the user's files and not to its copy.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use lazy_regex::regex;

use crate::sys::files::text;

pub(super) struct Spelling<'a> {
    root: &'a Path,
    /// The paths that were looked at, each with the folder of the subject that it is, if any.
    folders: HashMap<PathBuf, Option<PathBuf>>,
}

impl<'a> Spelling<'a> {
    /// `root` has no link in it.
    pub(super) fn new(root: &'a Path) -> Self {
        Self { root, folders: HashMap::new() }
    }

    /// An absolute path, by way of the root if it leads into the subject.
    pub(super) fn path(&mut self, path: &Path) -> PathBuf {
        match self.entrance(path) {
            Some((link, real)) => real.join(path.strip_prefix(link).unwrap_or(path)),
            None => path.to_owned(),
        }
    }

    /// A word of a command, with the same done to each absolute path in it.
    pub(super) fn word(&mut self, mut word: String) -> String {
        let start = regex!(r#"(?:^|^-(?:[BIL]|i[a-z]+?)|[=,"'<])/"#);
        let starts: Vec<_> = start.find_iter(&word).map(|found| found.end() - 1).collect();
        for at in starts.into_iter().rev() {
            let rest = &word[at..];
            // A comma or a quote may end the path, or be a part of it.
            let first = rest.split([',', '"', '\'', '=']).next().unwrap_or(rest);
            let found = self.entrance(rest.as_ref()).or_else(|| self.entrance(first.as_ref()));
            if let Some((length, real)) = found.map(|(link, real)| (link.as_os_str().len(), real)) {
                word.replace_range(at..at + length, &text(&real));
            }
        }
        word
    }

    /// The shortest start of `path` that is a folder of the subject by another name, and that folder.
    fn entrance<'p>(&mut self, path: &'p Path) -> Option<(&'p Path, PathBuf)> {
        if path.starts_with(self.root) {
            return None;
        }
        let starts: Vec<_> = path.ancestors().collect();
        starts.into_iter().rev().find_map(|start| {
            let inside = |real: &PathBuf| real.starts_with(self.root) && real.is_dir();
            let known = self.folders.entry(start.to_owned());
            Some((
                start,
                known.or_insert_with(|| start.canonicalize().ok().filter(inside)).clone()?,
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::files;

    #[test]
    fn only_a_path_that_leads_into_the_subject_is_respelled() {
        let top = tempfile::tempdir().unwrap();
        let top = top.path().canonicalize().unwrap();
        let root = top.join("real/k");
        files::create(&root.join("src/k.c"), "").unwrap();
        for (target, link) in [("real/k", "link"), ("real", "above"), ("real/k/src", "below")] {
            files::symlink(target, &top.join(link)).unwrap();
        }
        for (word, respelled) in [
            ("~/link/src/k.c", "~/real/k/src/k.c"),
            ("-I~/link", "-I~/real/k"),
            ("-isystem~/above/k/absent", "-isystem~/real/k/absent"),
            ("-DFOLDER=\"~/below\"", "-DFOLDER=\"~/real/k/src\""),
            ("--include-path=~/link,~/link/src", "--include-path=~/real/k,~/real/k/src"),
            ("~/above/other", "~/above/other"),
            ("~/link2/k.c", "~/link2/k.c"),
            ("-Isub~/link", "-Isub~/link"),
        ] {
            let whole = |word: &str| word.replace('~', &text(&top));
            assert_eq!(Spelling::new(&root).word(whole(word)), whole(respelled));
        }
    }
}
