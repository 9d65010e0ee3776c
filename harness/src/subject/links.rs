//! The symbolic links of a tree that came from elsewhere.

use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};
use fs_err as fs;
use kernel_matrix_cells::InputError;
use walkdir::WalkDir;

use crate::sys::files;

/// A name that no subject has.
const NOWHERE: &str = ".kernel-matrix-nowhere";

/// Refuses a link that leads out of `root`, since the copy for a cell would follow it. The others
/// are made to stay inside wherever the tree is moved.
pub(crate) fn confine(root: &Path) -> Result<()> {
    let (root, mut links) = (fs::canonicalize(root)?, Vec::new());
    for entry in WalkDir::new(&root).min_depth(1) {
        let entry = entry?;
        if entry.path_is_symlink() {
            links.push((entry.path().canonicalize().ok(), entry.depth(), entry.into_path()));
        }
    }
    for (target, depth, link) in links {
        let name = link.strip_prefix(&root)?;
        let target = match target {
            Some(target) => target,
            None => root.join(dangling_target(name, &fs::read_link(&link)?)),
        };
        let name = name.display();
        ensure!(
            target.starts_with(&root),
            InputError(format!("the link {name} leads outside the sources"))
        );
        let up: PathBuf = (1..depth).map(|_| Component::ParentDir).collect();
        files::symlink(Path::new(".").join(up).join(target.strip_prefix(&root)?), &link)?;
    }
    Ok(())
}

/// For a link that leads nowhere, the name below the root that a build may yet make for it.
pub(super) fn dangling_target(link: &Path, text: &Path) -> PathBuf {
    let mut target = link.parent().map(Path::to_owned).unwrap_or_default();
    for part in text.components() {
        match part {
            Component::Normal(name) => target.push(name),
            Component::CurDir => {}
            Component::ParentDir if target.pop() => {}
            _ => return NOWHERE.into(),
        }
    }
    target
}
