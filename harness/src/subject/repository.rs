//! The git repositories of a subject, and their mirrors in a cell's copy.
//!
//! A mirror has references, an index and settings of its own, and borrows the objects as an
//! alternate, from which git deletes nothing and to which it adds nothing. It has neither hooks nor
//! remotes.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use fs_err as fs;

use super::{
    Subject,
    contents::{Contents, Kind},
};
use crate::sys::{
    files::{self, text},
    process::{self, HELPER_LIMIT},
};

pub(super) struct Repository {
    pub(super) work_tree: PathBuf,
    /// Holds the index.
    private: PathBuf,
    /// Holds the objects, which all worktrees share.
    common: PathBuf,
    object_format: String,
}

impl Subject {
    /// The repository that holds it, and those below, such as its submodules.
    pub(super) fn repositories(&self, contents: &Contents) -> Vec<Repository> {
        let folders = contents.iter().filter(|(_, kind)| *kind == Kind::Folder);
        let mut tops: Vec<_> = folders.map(|(name, _)| self.root.join(name)).collect();
        tops.retain(|top| has_git(top));
        // The cache may lie in a checkout, and an archive may name any repository as its own.
        if !self.is_users {
            tops.push(self.root.clone());
            return tops.iter().filter_map(|top| Repository::within(top, &self.root)).collect();
        }
        tops.extend(self.checkout().map(Path::to_owned));
        tops.iter().filter_map(|top| Repository::at(top)).collect()
    }

    /// The folders from which the mirrors of its own repositories borrow objects. Those of a
    /// checkout above it are not its own.
    pub(crate) fn object_stores(&self) -> Vec<PathBuf> {
        let mut stores = Vec::new();
        for repository in self.repositories(&self.contents(None).unwrap_or_default()) {
            if repository.work_tree.starts_with(&self.root) {
                stores.push(repository.common.join("objects"));
                let counts =
                    ask(&repository.work_tree, "git -c core.quotePath=false count-objects -v");
                let counts = counts.unwrap_or_default();
                let further = counts.lines().filter_map(|line| line.strip_prefix("alternate: "));
                stores.extend(further.map(PathBuf::from));
            }
        }
        stores
    }

    /// The top of the user's checkout, which may be above the subject.
    pub(super) fn checkout(&self) -> Option<&Path> {
        self.users_folder()?.ancestors().find(|top| has_git(top))
    }
}

fn has_git(folder: &Path) -> bool {
    folder.join(".git").exists()
}

impl Repository {
    /// The one whose files are in `top`, if git is installed and accepts it.
    fn at(top: &Path) -> Option<Self> {
        let facts = "--show-toplevel --git-dir --git-common-dir --show-object-format";
        let answer = ask(top, &format!("git rev-parse {facts}")).ok()?;
        let [work_tree, private, common, format] = Vec::from_iter(answer.lines())[..] else {
            return None;
        };
        let real = |path: &str| top.join(path).canonicalize().ok();
        if real(work_tree)? != top.canonicalize().ok()? {
            return None;
        }
        Some(Self {
            work_tree: top.to_owned(),
            private: real(private)?,
            common: real(common)?,
            object_format: format.to_owned(),
        })
    }

    /// As [`Self::at`], if all of it lies in `bounds`.
    pub(super) fn within(top: &Path, bounds: &Path) -> Option<Self> {
        if !has_git(top) {
            return None;
        }
        let (found, bounds) = (Self::at(top)?, bounds.canonicalize().ok()?);
        let is_inside = found.private.starts_with(&bounds) && found.common.starts_with(&bounds);
        (is_inside && !found.common.join("objects/info/alternates").exists()).then_some(found)
    }

    /// Its commit, branches and tags.
    pub(super) fn state(&self) -> String {
        [self.head(), self.references()].map(Result::unwrap_or_default).concat()
    }

    /// As the file `HEAD` has it.
    fn head(&self) -> Result<String> {
        let script =
            "branch=$(git symbolic-ref -q HEAD) && echo ref: $branch || git rev-parse HEAD";
        ask(&self.work_tree, script)
    }

    /// As the file `packed-refs` has them.
    fn references(&self) -> Result<String> {
        let list = "git for-each-ref --format='%(objectname) %(refname)'";
        ask(&self.work_tree, &format!("{list} refs/heads refs/remotes refs/tags"))
    }

    /// Makes `top`, which holds a copy of its files, a checkout of the same commit.
    pub(super) fn mirror(&self, top: &Path) -> Result<()> {
        let (Ok(head), Ok(references)) = (self.head(), self.references()) else {
            // The user's own build would get no answer from git either.
            return process::unless_interrupted();
        };
        let mut config = "[submodule]\nactive = .\n[gc]\nauto = 0\n".to_owned();
        if self.object_format != "sha1" {
            config += "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = ";
            config += &format!("{}\n", self.object_format);
        }
        let mirror = top.join(".git");
        fs::create_dir_all(mirror.join("refs"))?;
        for (name, contents) in [
            ("HEAD", head),
            ("packed-refs", references),
            ("config", config),
            ("objects/info/alternates", text(&self.common.join("objects")) + "\n"),
        ] {
            files::create(&mirror.join(name), contents)?;
        }
        let mut copied = files::entries(&self.private);
        copied.retain(|(name, _)| name == "index" || name.starts_with("sharedindex."));
        copied
            .extend(["shallow", "info/exclude"].map(|name| (name.into(), self.common.join(name))));
        for (name, file) in copied.into_iter().filter(|(_, file)| file.is_file()) {
            files::create(&mirror.join(name), fs::read(file)?)?;
        }
        Ok(())
    }

    /// As [`Self::mirror`], in a folder that has none of its files. They count as unchanged.
    pub(super) fn mirror_without_files(&self, top: &Path) -> Result<()> {
        self.mirror(top)?;
        if has_git(top) {
            files::create(&top.join(".git/info/exclude"), "*\n")?;
            let skip = "git ls-files -z | git update-index -z --skip-worktree --stdin";
            // An index with conflicts takes no such mark, and then only `--dirty` is wrong.
            let _ = ask(top, &format!("export GIT_DIR=.git; {skip}"));
        }
        process::unless_interrupted()
    }
}

/// All that a script of git commands prints in `folder`, without git's warnings.
fn ask(folder: &Path, script: &str) -> Result<String> {
    let answer = tempfile::NamedTempFile::new()?;
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &format!("exec >\"$0\"; {script}")]).arg(answer.path()).current_dir(folder);
    // A hook of git that runs this tool has variables that name its own repository.
    for (name, _) in env::vars_os() {
        let name = name.to_string_lossy();
        if name.starts_with("GIT_") && !name.starts_with("GIT_CONFIG") {
            shell.env_remove(&*name);
        }
    }
    process::run(shell.env("GIT_NO_LAZY_FETCH", "1"), HELPER_LIMIT)?.checked()?;
    Ok(String::from_utf8_lossy(&fs::read(answer.path())?).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    const HISTORY: &str = "git init -q; mkdir part; echo 1 >part/a; git add .; git commit -qm one
        git tag -am one v1.0; echo 2 >part/a; git commit -qam two";

    #[track_caller]
    fn shell(folder: &Path, script: &str) -> String {
        let settings = "set -e; export GIT_CONFIG_GLOBAL=/dev/null
            git() { command git -c user.name=t -c user.email=t@example.com \
                -c protocol.file.allow=always \"$@\"; }";
        ask(folder, &format!("{settings}\n{script}")).unwrap()
    }

    fn copy_of(root: &Path, is_users: bool) -> (tempfile::TempDir, PathBuf) {
        let cell = tempfile::tempdir().unwrap();
        let subject = Subject { is_users, ..Subject::bare("k".into(), root.to_owned()) };
        let [copy, linked, out] = ["subject", "linked", "out"].map(|name| cell.path().join(name));
        subject.copy_to(&copy, &linked, &out).unwrap();
        (cell, copy)
    }

    #[test]
    fn git_answers_in_a_copy_as_in_any_kind_of_checkout_and_cannot_change_that() {
        let top = tempfile::tempdir().unwrap();
        let top = top.path().canonicalize().unwrap();
        shell(
            &top,
            &format!(
                "mkdir library main; (cd library; {HISTORY}); cd main; {HISTORY}
                git submodule -q add ../library third/library; git commit -qm three
                git worktree add -q --detach ../worktree HEAD~; echo 3 >../worktree/part/a
                git clone -q --depth 1 file://$PWD ../shallow"
            ),
        );
        let questions = "git describe --dirty --always; git rev-parse HEAD --abbrev-ref HEAD
            git rev-list --count HEAD";
        let harm = "git tag new; git commit -q --allow-empty -m new; git config a.b c
            git submodule -q foreach git tag new; git gc -q --prune=now";
        for (name, more) in [
            ("main", "git submodule status; git status --short"),
            ("main/third/library", "git status --short"),
            ("worktree", "git status --short"),
            ("shallow", "git submodule status"),
            ("main/part", ""),
        ] {
            let (root, questions) = (top.join(name), format!("{questions}; {more}"));
            let expected = shell(&root, &questions);
            let before = files::tree_sha256(&top).unwrap();
            let (_cell, copy) = copy_of(&root, true);
            assert_eq!(shell(&copy, &questions), expected, "{name}");
            shell(&copy, harm);
            assert_eq!(files::tree_sha256(&top).unwrap(), before, "{name}");
        }
        assert!(shell(&top.join("main"), "git describe").starts_with("v1.0-2-g"));

        // What was fetched has no repository but one that it holds whole.
        for (name, has_one) in [("main", true), ("worktree", false), ("main/part", false)] {
            let (cell, copy) = copy_of(&top.join(name), false);
            assert_eq!((has_git(&copy), has_git(cell.path())), (has_one, false), "{name}");
        }
    }
}
