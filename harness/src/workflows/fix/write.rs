//! Changes several of the user's files as one.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use tempfile::TempPath;

/// Gives each file its new contents in place of its old ones, or leaves them all as they were.
pub(super) fn all_or_none(changes: &[(PathBuf, &[Vec<u8>; 2])]) -> Result<()> {
    let untouched =
        |path: &Path| format!("cannot write {}, so no file was changed", path.display());
    let mut drafts = Vec::new();
    for (path, [_, new]) in changes {
        drafts.push(draft(path, new).with_context(|| untouched(path))?);
    }
    // A rename can still be refused, as that over another user's file in a shared folder is.
    for (done, (ready, (path, _))) in drafts.into_iter().zip(changes).enumerate() {
        let Err(error) = ready.persist(path) else { continue };
        let restore = |path, old| anyhow::Ok(draft(path, old)?.persist(path)?);
        let left = changes[..done].iter().filter(|(path, [old, _])| restore(path, old).is_err());
        let left: Vec<_> = left.map(|(path, _)| path.display().to_string()).collect();
        return Err(error.error).context(match left.is_empty() {
            true => untouched(path),
            false => format!("cannot write {}, nor undo {}", path.display(), left.join(", ")),
        });
    }
    Ok(())
}

/// A file beside `path`, with its permissions, to take its place.
fn draft(path: &Path, contents: &[u8]) -> Result<TempPath> {
    let folder = path.parent().context("it has no folder")?;
    let mut draft = tempfile::Builder::new().prefix(".kernel-matrix-draft-").tempfile_in(folder)?;
    draft.write_all(contents)?;
    draft.as_file().set_permissions(path.metadata()?.permissions())?;
    Ok(draft.into_temp_path())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::sys::files;

    #[test]
    fn a_file_that_cannot_be_replaced_leaves_the_others_as_they_were() {
        let top = tempfile::tempdir().unwrap();
        let (first, texts) = (top.path().join("a"), [b"old".to_vec(), b"new".to_vec()]);
        fs::write(&first, "old").unwrap();
        fs::create_dir(top.path().join("folder")).unwrap();
        // One gets no draft, and the other refuses its rename.
        for second in ["absent/b", "folder"] {
            let changes = [(first.clone(), &texts), (top.path().join(second), &texts)];
            let error = all_or_none(&changes).unwrap_err().to_string();
            assert!(error.ends_with("so no file was changed"), "{error}");
            assert_eq!(fs::read(&first).unwrap(), b"old");
            assert_eq!(files::entries(top.path()).len(), 2);
        }
    }
}
