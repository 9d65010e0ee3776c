//! The folder that `--out` names.

mod ownership;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    fs::{File, TryLockError},
    io::{self, ErrorKind},
    path::{Component, Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use anyhow::{Error, Result, anyhow, bail};
use fs_err as fs;
use kernel_matrix_cells::{
    InputError, LOCK_FILE, Lock,
    results::{CellReport, DEFAULT_OUT, REPORT_FILES},
};
use walkdir::WalkDir;

pub use self::ownership::require_replaceable;
use self::ownership::{TAG, TAG_FILE};
use super::input::read;
use crate::sys::files::write_atomically;

/// The folder of the cells' logs and binaries.
const CELLS: &str = "cells";

pub const BLAME_FILE: &str = "blame.md";
/// The edits of a `fix` that left errors, and the words that it starts with.
pub const PARTIAL_PATCH_FILE: &str = "partial.patch";
pub const PARTIAL_PATCH_LABEL: &str = "# A partial patch from kernel-matrix fix.";

/// Takes the folder, if it is there yet, until this process ends. It is an error if another has it,
/// or if a file of the user's is in the way. `cells` are those that are to be copied into it.
pub fn claim(out: &Path, cells: &[CellReport]) -> Result<()> {
    static CLAIMED: Mutex<BTreeMap<PathBuf, File>> = Mutex::new(BTreeMap::new());
    let mut claimed = CLAIMED.lock().unwrap_or_else(PoisonError::into_inner);
    let (Ok(real), Ok(folder)) = (out.canonicalize(), File::open(out)) else { return Ok(()) };
    if claimed.contains_key(&real) {
        return Ok(());
    }
    // Not every file system can lock a folder, and a run does without.
    if let Err(TryLockError::WouldBlock) = folder.try_lock() {
        bail!(InputError(format!(
            "another run is writing to {}; wait for it, or choose another --out",
            out.display()
        )));
    }
    for name in REPORT_FILES.into_iter().chain([BLAME_FILE, PARTIAL_PATCH_FILE, LOCK_FILE]) {
        require_replaceable(&out.join(name), name)?;
    }
    ownership::require_own_cells(&out.join(CELLS), cells)?;
    claimed.insert(real, folder);
    Ok(())
}

/// A run that is cut short must not leave an earlier run's verdict standing as its own.
pub fn remove_reports(out: &Path) -> Result<()> {
    claim(out, &[])?;
    // Without its mark, only the report shows whose the cells are.
    if out.join(CELLS).exists() {
        prepare(out)?;
    }
    for name in REPORT_FILES.into_iter().rev().chain([BLAME_FILE, PARTIAL_PATCH_FILE]) {
        match fs::remove_file(out.join(name)) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                return Err(suggest_another(error.into()));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Makes the folder, and marks what cells put there so that no other run takes it for sources.
pub fn prepare(out: &Path) -> Result<()> {
    create(out)?;
    let tag = out.join(CELLS).join(TAG_FILE);
    if tag.exists() { Ok(()) } else { write_atomically(&tag, TAG).map_err(suggest_another) }
}

fn create(out: &Path) -> Result<()> {
    // A folder of the user's choosing may be meant for a commit.
    let is_ours = out.ends_with(DEFAULT_OUT) && !out.exists();
    fs::create_dir_all(out).map_err(|error| suggest_another(error.into()))?;
    if is_ours {
        write_atomically(&out.join(".gitignore"), "*\n")?;
    }
    claim(out, &[])
}

/// Adds the way out to an error which says that the folder may not be written to.
fn suggest_another(error: Error) -> Error {
    let mut kinds = error.chain().filter_map(|cause| cause.downcast_ref().map(io::Error::kind));
    if kinds.any(|kind| matches!(kind, ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem))
    {
        return anyhow!("{error:#}; name another folder with --out");
    }
    error
}

/// The text of a cell's log, which is below its report's `folder`.
pub fn read_log(cell: &CellReport, folder: &Path) -> Option<String> {
    let bytes = std::fs::read(inside(folder, cell.log.as_ref()?)?).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

pub fn write(out: &Path, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
    create(out)?;
    require_replaceable(&out.join(name), name)?;
    write_atomically(&out.join(name), contents).map_err(suggest_another)
}

/// Keeps the lock of one feedstock among several, whose locks may differ.
pub fn write_lock_of(out: &Path, feedstock: &str, lock: &Lock) -> Result<()> {
    write_atomically(&out.join(CELLS).join(format!("{feedstock}.{LOCK_FILE}")), lock.to_string())
}

pub fn same_place(a: &Path, b: &Path) -> bool {
    matches!((a.canonicalize(), b.canonicalize()), (Ok(a), Ok(b)) if a == b)
}

/// The folder that a report's file is in.
pub fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

/// Copies all that `cells` keep in the report's folder `from`, and adds its lock to that of `to`.
pub fn copy_cell_files<'a>(
    cells: impl IntoIterator<Item = &'a CellReport>,
    from: &Path,
    to: &Path,
) -> Result<()> {
    if same_place(from, to) {
        return Ok(());
    }
    prepare(to)?;
    let mut names = BTreeSet::new();
    for cell in cells {
        if Path::new(&cell.id).file_name().is_some_and(|name| name == cell.id.as_str()) {
            let name = format!("{CELLS}/{}", cell.id);
            // What an earlier run left for this cell must not pass for this one's.
            let (old, new) = (inside(to, &name), inside(from, &name));
            if old.zip(new).is_some_and(|(old, new)| old.is_dir() && !new.starts_with(old)) {
                fs::remove_dir_all(to.join(&name))?;
            }
            names.insert(name);
        }
        names.extend(cell.log.clone());
        for build in cell.device_build.iter().chain(&cell.case_build) {
            names.extend([build.library.clone(), build.snapshots.clone()]);
        }
    }
    let mut copied = HashSet::new();
    for name in &names {
        if Path::new(name).ancestors().any(|folder| copied.contains(folder)) {
            continue;
        }
        if let Some(source) = inside(from, name) {
            copy(&source, &to.join(name))?;
            copied.insert(Path::new(name));
        }
    }
    if from.join(LOCK_FILE).is_file() {
        let mut lock = read(&from.join(LOCK_FILE), Lock::parse)?;
        let mut all = read(&to.join(LOCK_FILE), Lock::parse).unwrap_or_default();
        all.format = all.format.min(lock.format);
        all.toolchains.append(&mut lock.toolchains);
        write_atomically(&to.join(LOCK_FILE), all.to_string())?;
    }
    Ok(())
}

/// Copies a file, or the files below a folder. Links are left behind.
fn copy(source: &Path, target: &Path) -> Result<()> {
    for entry in WalkDir::new(source) {
        let entry = entry?;
        if entry.file_type().is_file() {
            let mut copy = target.to_owned();
            copy.extend(entry.path().strip_prefix(source)?);
            write_atomically(&copy, fs::read(entry.path())?)?;
        }
    }
    Ok(())
}

/// What a report names, if that exists below its folder. A report may come from anyone.
fn inside(folder: &Path, name: &str) -> Option<PathBuf> {
    let plain = Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
    let (top, path) = (folder.canonicalize().ok()?, folder.join(name).canonicalize().ok()?);
    if plain && path != top && path.starts_with(top) { Some(path) } else { None }
}
