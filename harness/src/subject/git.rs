//! Repositories, through the user's own git and its settings.

use std::{path::Path, process::Command};

use anyhow::{Context, Result, anyhow};
use fs_err as fs;
use kernel_matrix_cells::InputError;

use super::links::confine;
use crate::{
    store::Store,
    sys::{
        files, limits,
        process::{self, HELPER_LIMIT},
        secrets::without_credentials,
    },
};

/// Whether an address names a repository on this machine.
pub(super) fn is_local(url: &str) -> bool {
    url.starts_with("file://") || url.starts_with('/')
}

/// Checks out a revision with its submodules, and with the history and tags that name its version.
pub(super) fn clone(store: &Store, url: &str, revision: Option<&str>, into: &Path) -> Result<()> {
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        // The logs would keep the address, and upkeep would go on in the background.
        git.args([
            "-c",
            "core.logAllRefUpdates=false",
            "-c",
            "gc.auto=0",
            "-c",
            "maintenance.auto=false",
        ]);
        git.args(arguments).current_dir(into).env("GIT_TERMINAL_PROMPT", "0");
        git.env("GIT_HTTP_LOW_SPEED_LIMIT", "1");
        git.env("GIT_HTTP_LOW_SPEED_TIME", limits::silence().as_secs().to_string());
        if store.policy.offline {
            // A local repository's submodules and large files may be elsewhere.
            git.env("GIT_ALLOW_PROTOCOL", "file").env("GIT_LFS_SKIP_SMUDGE", "1");
        }
        for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
            git.env_remove(name);
        }
        let output = process::run(&mut git, HELPER_LIMIT)?.checked();
        output.map_err(|error| anyhow!(without_credentials(&error.to_string())))
    };
    let revision = revision.unwrap_or("HEAD");
    git(&["init", "--quiet"])?;
    git(&["remote", "add", "--", "origin", url])?;
    let commit = match git(&["fetch", "--quiet", "--depth=1", "--", "origin", revision]) {
        // Only now is a filter safe: over the plain protocol, which has no depth, it never ends.
        Ok(_) => {
            let commit = git(&["rev-parse", "FETCH_HEAD"])?;
            let history = ["--tags", "--depth=2147483647", "--filter=tree:0"];
            git(&[&["fetch", "--quiet"], &history[..], &["--", "origin", revision]].concat())
                .context("cannot fetch the repository's history")?;
            commit
        }
        // An abbreviated commit cannot be asked for by name.
        Err(_) => {
            git(&["fetch", "--quiet", "--tags", "origin"])
                .context("cannot fetch the repository")?;
            let commit = format!("{revision}^{{commit}}");
            let found = git(&["rev-parse", "--verify", "--end-of-options", &commit]);
            process::unless_interrupted()?;
            found.map_err(|_| InputError(format!("the repository has no revision `{revision}`")))?
        }
    };
    // A warning may stand before the answer.
    git(&["checkout", "--quiet", "--detach", commit.lines().last().unwrap_or_default()])?;
    git(&["submodule", "update", "--quiet", "--init", "--recursive"])
        .context("cannot fetch its submodules")?;
    remove_credentials(&into.join(".git"))?;
    confine(into)
}

/// git writes the address that it fetched from into a repository's settings and `FETCH_HEAD`.
fn remove_credentials(repository: &Path) -> Result<()> {
    for name in files::files_below(repository)? {
        let file = repository.join(&name);
        if name.ends_with("config") {
            files::create(&file, without_credentials(&String::from_utf8_lossy(&fs::read(&file)?)))?;
        } else if name.ends_with("FETCH_HEAD") {
            files::remove(&file)?;
        }
    }
    Ok(())
}
