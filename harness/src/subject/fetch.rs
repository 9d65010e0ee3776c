//! Subjects that are not a folder of the user's: each is brought into `builds/subjects/`.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow};
use kernel_matrix_cells::InputError;
use lazy_regex::regex_is_match;

use super::{fetch_cache::CacheEntry, git, links::confine};
use crate::{
    store::{PIP_SETTINGS, Store, python},
    sys::{
        files, limits,
        process::{self, Exit, Finished, HELPER_LIMIT},
        secrets::{without_credentials, without_registry_paths},
    },
};

const FETCH_SOURCE: &str = include_str!("../../python/fetch_source.py");
/// Goes up when the same archive comes to other files, so that no earlier tree is taken for it.
const UNPACKING: u32 = 2;

/// What a SUBJECT argument names, without its `#subdirectory=`.
#[derive(Debug, PartialEq)]
pub(crate) enum Origin<'a> {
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
pub(crate) fn fetch(origin: &Origin<'_>, store: &Store) -> Result<PathBuf> {
    let (key, never_changes, is_remote) = match origin {
        Origin::Builtin => ("builtin".to_owned(), false, false),
        Origin::Pypi(text) => {
            (format!("pypi:{text}"), regex_is_match!(r"^[\w.-]+ *===? *[\w.!+-]+$", text), true)
        }
        Origin::Path(archive) => {
            let digest = files::file_sha256(archive)?;
            (format!("{UNPACKING} {digest} {:?}", archive.file_name()), true, false)
        }
        Origin::Git { url, revision } => {
            let key = format!("{}@{}", without_credentials(url), revision.unwrap_or("HEAD"));
            let is_commit = regex_is_match!(r"@[0-9a-f]{40}$", &key);
            (key, is_commit, !git::is_local(url))
        }
    };
    let entry = CacheEntry::lock(store, &key)?;
    let out_of_reach = is_remote && store.policy.offline;
    if (never_changes || out_of_reach)
        && let Some(cached) = entry.load()
    {
        if !never_changes {
            store.notice(&format!("--offline: using {key} as it was last fetched"));
        }
        return Ok(cached);
    }
    if is_remote {
        store.may_fetch(&key)?;
    }
    entry.store(|into| fetch_into(origin, store, into))
}

/// Puts a subject's files below `into`, and returns its name and its top folder.
fn fetch_into(origin: &Origin<'_>, store: &Store, into: &Path) -> Result<(String, PathBuf)> {
    let (name, tree) = match origin {
        Origin::Builtin => {
            for (name, bytes) in kernel_matrix_kernels::FILES {
                files::create(&into.join(name), bytes)?;
            }
            ("builtin", into.to_owned())
        }
        Origin::Pypi(requirement) => {
            (*requirement, unpack_subject(store, into, "pypi", requirement.as_ref())?)
        }
        Origin::Path(archive) => {
            let stem = archive.file_stem().and_then(|stem| stem.to_str()).unwrap_or("archive");
            (
                stem.trim_end_matches(".tar"),
                unpack_subject(store, into, "archive", archive.as_ref())?,
            )
        }
        Origin::Git { url, revision } => {
            git::clone(store, url, *revision, into)?;
            let path = url.split('?').next().unwrap_or(url).trim_end_matches('/');
            let last = path.rsplit(['/', ':', '@']).next().unwrap_or(path);
            (last.trim_end_matches(".git"), into.to_owned())
        }
    };
    let name = match tree.file_name() {
        Some(top) if tree != into => files::text(top.as_ref()),
        _ => name.replace(['/', '.'], "_"),
    };
    Ok((name, tree))
}

/// Unpacks an archive, and returns its one top folder, or else `into`.
pub(crate) fn unpack(store: &Store, into: &Path, kind: &str, name: &OsStr) -> Result<PathBuf> {
    extract(store, into, kind, name)?;
    top_folder(into, |_| false)
}

/// As [`unpack`], and looks past what macOS packs beside a folder. A recipe's CI would not.
fn unpack_subject(store: &Store, into: &Path, kind: &str, name: &OsStr) -> Result<PathBuf> {
    extract(store, into, kind, name)?;
    top_folder(into, |name| ["__MACOSX", ".DS_Store"].contains(&name) || name.starts_with("._"))
}

fn extract(store: &Store, into: &Path, kind: &str, name: &OsStr) -> Result<()> {
    let mut finished = fetch_source(store, into, [kind.as_ref(), name])?;
    if kind == "pypi" {
        finished.output = without_registry_paths(&finished.output);
    }
    let name = without_credentials(&name.to_string_lossy());
    match finished.exit {
        Exit::Code(0) => Ok(()),
        Exit::Code(2) => Err(InputError(format!("{name}: {}", finished.tail())).into()),
        _ => Err(anyhow!("cannot fetch {name}: {}", finished.tail())),
    }
}

fn top_folder(into: &Path, is_litter: fn(&str) -> bool) -> Result<PathBuf> {
    let mut entries = files::entries(into);
    entries.retain(|(name, _)| !is_litter(name));
    let top = match entries.as_slice() {
        [(_, only)] if only.is_dir() && !only.is_symlink() => only.clone(),
        _ => into.to_owned(),
    };
    confine(&top)?;
    Ok(top)
}

/// Runs `fetch_source.py`.
pub(crate) fn fetch_source<'a>(
    store: &Store,
    target: &Path,
    arguments: impl IntoIterator<Item = &'a OsStr>,
) -> Result<Finished> {
    let limits = serde_json::json!({
        "size": limits::TREE_BYTES,
        "entries": limits::TREE_ENTRIES,
        "depth": limits::TREE_DEPTH,
        "silence": limits::silence().as_secs(),
    });
    let mut command = python::fetching(&python::for_tools(store)?);
    let mut arguments = arguments.into_iter().peekable();
    // Loading pip takes longer than most archives do.
    let settings = if arguments.peek() == Some(&"archive".as_ref()) { "" } else { PIP_SETTINGS };
    command
        .args(["-c", &[settings, FETCH_SOURCE].concat(), &limits.to_string()])
        .arg(target)
        .args(arguments);
    let mut finished = process::run(&mut command, HELPER_LIMIT)?;
    finished.output = without_credentials(&finished.output);
    Ok(finished)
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
