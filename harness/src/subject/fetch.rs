//! Subjects that are not a folder of the user's: each is brought into `builds/subjects/`.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, anyhow};
use fs_err as fs;
use kernel_matrix_cells::InputError;

use crate::{
    Store, files,
    process::{self, Exit, HELPER_LIMIT},
    toolchain::python,
};

pub(crate) const FETCH_SOURCE: &str = include_str!("../../python/fetch_source.py");

/// What a SUBJECT argument names, without its `#subdirectory=`.
#[derive(Debug, PartialEq)]
pub(super) enum Origin<'a> {
    Builtin,
    Pypi(&'a str),
    Git {
        url: &'a str,
        revision: Option<&'a str>,
    },
    /// A folder, an archive or a compilation database.
    Path(&'a Path),
}

impl<'a> Origin<'a> {
    pub(super) fn parse(text: &'a str) -> Self {
        let is_git =
            ["git+", "git@"].iter().any(|prefix| text.starts_with(prefix)) || text.contains("://");
        match text.strip_prefix("pypi:") {
            Some(requirement) => Self::Pypi(requirement),
            None if text == "builtin" => Self::Builtin,
            None if is_git => {
                let url = text.strip_prefix("git+").unwrap_or(text);
                // An `@` before the path belongs to a user name.
                let host = url.find("://").map_or(0, |scheme| scheme + 3);
                let separator = if host == 0 { ':' } else { '/' };
                let path = url[host..].find(separator).map_or(url.len(), |at| host + at);
                match url[path..].split_once('@') {
                    Some((before, revision)) => {
                        Self::Git { url: &url[..path + before.len()], revision: Some(revision) }
                    }
                    None => Self::Git { url, revision: None },
                }
            }
            None => Self::Path(Path::new(text)),
        }
    }
}

/// Fetches a subject, and returns its folder, whose name suits the subject.
pub(super) fn fetch(origin: &Origin<'_>, store: &Store) -> Result<PathBuf> {
    let subjects = store.home.builds().join("subjects");
    fs::create_dir_all(&subjects)?;
    let scratch = tempfile::tempdir_in(&subjects)?;
    let into = scratch.path().join("tree");
    fs::create_dir(&into)?;
    let name = match origin {
        Origin::Builtin => {
            for (name, bytes) in kernel_matrix_kernels::FILES {
                files::create(&into.join(name), bytes)?;
            }
            "builtin"
        }
        Origin::Pypi(requirement) => {
            unpack(store, &into, "pypi", requirement).map(|()| *requirement)?
        }
        Origin::Path(archive) => {
            unpack(store, &into, "archive", &files::text(archive))?;
            archive
                .file_stem()
                .and_then(|stem| stem.to_str())
                .unwrap_or("archive")
                .trim_end_matches(".tar")
        }
        Origin::Git { url, revision } => {
            clone(url, *revision, &into)?;
            let last = url.trim_end_matches('/').rsplit(['/', ':']).next();
            last.unwrap_or(url).trim_end_matches(".git")
        }
    };
    let is_archive = matches!(origin, Origin::Pypi(_) | Origin::Path(_));
    let (name, tree) = match files::entries(&into).as_slice() {
        [(top, only)] if is_archive && only.is_dir() => (top.clone(), only.clone()),
        _ => (name.replace(['/', '.'], "_"), into),
    };

    // The same sources get the same folder, and so the same build folders.
    let kept = subjects.join(&files::tree_sha256(&tree)?[..10]).join(name);
    fs::create_dir_all(kept.parent().unwrap_or(&subjects))?;
    match fs::rename(tree, &kept) {
        Err(error) if !kept.is_dir() => Err(error.into()),
        _ => Ok(kept),
    }
}

pub(crate) fn unpack(store: &Store, into: &Path, kind: &str, name: &str) -> Result<()> {
    let mut command = Command::new(python::for_tools(store)?);
    command.args(["-I", "-c", FETCH_SOURCE]).arg(into).args([kind, name]);
    let finished = process::run(&mut command, HELPER_LIMIT)?;
    match finished.exit {
        Exit::Code(0) => Ok(()),
        Exit::Code(2) => Err(InputError(format!("{name}: {}", finished.tail())).into()),
        _ => Err(anyhow!("cannot fetch {name}: {}", finished.tail())),
    }
}

/// Checks out a revision with its submodules, through the user's own git and its settings.
pub(crate) fn clone(url: &str, revision: Option<&str>, into: &Path) -> Result<()> {
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        git.args(arguments).current_dir(into).env("GIT_TERMINAL_PROMPT", "0");
        for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
            git.env_remove(name);
        }
        process::run(&mut git, HELPER_LIMIT)?.checked()
    };
    let revision = revision.unwrap_or("HEAD");
    git(&["init", "--quiet"])?;
    git(&["remote", "add", "--", "origin", url])?;
    let commit = match git(&["fetch", "--quiet", "--depth=1", "--", "origin", revision]) {
        Ok(_) => "FETCH_HEAD".to_owned(),
        // An abbreviated commit cannot be asked for by name.
        Err(_) => {
            git(&["fetch", "--quiet", "--tags", "origin"])
                .context("cannot fetch the repository")?;
            let found = git(&[
                "rev-parse",
                "--verify",
                "--end-of-options",
                &format!("{revision}^{{commit}}"),
            ]);
            found.map_err(|_| InputError(format!("the repository has no revision `{revision}`")))?
        }
    };
    git(&["checkout", "--quiet", "--detach", commit.trim()])?;
    git(&["submodule", "update", "--quiet", "--init", "--recursive"])
        .context("cannot fetch its submodules")?;
    files::remove(&into.join(".git"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_revision_is_told_from_a_user_name() {
        for (text, url, revision) in [
            ("git+ssh://git@example.com/a/b.git@v1", "ssh://git@example.com/a/b.git", Some("v1")),
            ("https://example.com/a/b@fix/one", "https://example.com/a/b", Some("fix/one")),
            ("git@example.com:a/b.git", "git@example.com:a/b.git", None),
            ("git+file:///a/b@1234abc", "file:///a/b", Some("1234abc")),
        ] {
            assert_eq!(Origin::parse(text), Origin::Git { url, revision });
        }
        assert_eq!(Origin::parse("./a@b"), Origin::Path("./a@b".as_ref()));
    }
}
