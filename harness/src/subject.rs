//! The project under test.

use std::{
    env,
    io::ErrorKind,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use fs_err as fs;
use kernel_matrix_cells::{CONFIG_FILE, Config, InputError, LOCK_FILE, Lock};
use walkdir::{DirEntry, WalkDir};

use crate::{Home, files};

/// A project's folder, which is only ever read, apart from its lock file.
pub struct Subject {
    pub name: String,
    pub root: PathBuf,
    pub config: Config,
    /// How the command line named it, if it did.
    pub(crate) argument: Option<String>,
    /// Whether it is a folder of the user's that has a configuration.
    keeps_lock: bool,
}

impl Subject {
    /// Opens `builtin`, a folder or, with no argument, the project in the current folder.
    pub fn open(argument: Option<&str>, home: &Home) -> Result<Self> {
        let (root, users) = match argument {
            Some("builtin") => (unpack_builtin(home)?, false),
            Some(folder) => (PathBuf::from(folder), true),
            None => (current_project()?, true),
        };
        if !root.join("setup.py").is_file() {
            let why = if root.is_dir() { "has no setup.py" } else { "is not a folder" };
            return Err(InputError(format!("{} {why}", root.display())).into());
        }
        let root = fs::canonicalize(root)?;
        let config = read(&root.join(CONFIG_FILE), Config::parse)?;
        let keeps_lock = users && config.is_some();
        let config = config.unwrap_or_default();
        let folder_name = || root.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let name = config.name.clone().unwrap_or_else(folder_name);
        Ok(Self { name, root, config, argument: argument.map(str::to_owned), keeps_lock })
    }

    pub fn lock(&self) -> Result<Lock> {
        Ok(read(&self.root.join(LOCK_FILE), Lock::parse)?.unwrap_or_default())
    }

    /// Writes the lock beside the configuration, or into `out` for a subject that has none.
    pub fn save_lock(&self, mut lock: Lock, out: &Path) -> Result<()> {
        if !self.keeps_lock {
            return files::write_atomically(&out.join(LOCK_FILE), lock.to_string());
        }
        // Another run may have added to it meanwhile.
        let saved = self.lock()?;
        lock.toolchains.extend(saved.toolchains.clone());
        if lock == saved {
            Ok(())
        } else {
            files::write_atomically(&self.root.join(LOCK_FILE), lock.to_string())
        }
    }

    /// Copies the sources, following links. Reports, caches and earlier builds stay behind.
    pub(crate) fn copy_to(&self, target: &Path, out: &Path) -> Result<()> {
        let holds_target = |entry: &DirEntry| target.starts_with(entry.path());
        let wanted = |entry: &DirEntry| {
            entry.depth() == 0 || !(is_litter(entry) || entry.path() == out || holds_target(entry))
        };
        for entry in WalkDir::new(&self.root).follow_links(true).into_iter().filter_entry(wanted) {
            let entry = match entry {
                Err(e) if e.loop_ancestor().is_some() => continue,
                Err(e) if e.io_error().is_some_and(|e| e.kind() == ErrorKind::NotFound) => continue,
                other => other?,
            };
            let copy = target.join(entry.path().strip_prefix(&self.root)?);
            if entry.file_type().is_dir() {
                fs::create_dir_all(copy)?;
            } else if entry.file_type().is_file() {
                fs::copy(entry.path(), &copy)?;
                let mode = fs::metadata(&copy)?.mode();
                files::set_mode(&copy, mode | 0o200)?;
            }
        }
        Ok(())
    }
}

fn is_litter(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    let in_build = entry.path().parent().is_some_and(|parent| parent.ends_with("build"));
    entry.file_type().is_dir()
        && ([".git", "__pycache__", "kernel-matrix-out"].contains(&&*name)
            || (in_build && (name.starts_with("temp.") || name.starts_with("lib.")))
            || ["CACHEDIR.TAG", "pyvenv.cfg", "conda-meta"]
                .iter()
                .any(|m| entry.path().join(m).exists()))
}

/// Parses a file that need not be there.
fn read<T>(path: &Path, parse: fn(&str) -> Result<T, InputError>) -> Result<Option<T>> {
    let parsed = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        bytes => String::from_utf8(bytes?)
            .map_err(|_| InputError::new("it is not UTF-8 text; save it as UTF-8")),
    };
    let parsed = parsed.and_then(|text| parse(&text));
    Ok(Some(parsed.map_err(|error| InputError(format!("{}: {error}", path.display())))?))
}

/// The current folder, or `kernels/` inside kernel-matrix's own repository.
fn current_project() -> Result<PathBuf> {
    let here = env::current_dir()?;
    let is_project = ["setup.py", CONFIG_FILE].iter().any(|name| here.join(name).exists());
    let is_checkout =
        |top: &&Path| top.join("kernels").join(CONFIG_FILE).exists() && top.join("xtask").is_dir();
    let checkout = here.ancestors().find(is_checkout).filter(|_| !is_project);
    Ok(checkout.map_or(here.clone(), |top| top.join("kernels")))
}

fn unpack_builtin(home: &Home) -> Result<PathBuf> {
    let all = kernel_matrix_kernels::FILES;
    let digests: Vec<_> =
        all.iter().map(|(name, bytes)| format!("{name} {}", files::sha256(bytes))).collect();
    let root = home
        .builds()
        .join("subjects")
        .join(format!("builtin-{}", files::short_digest(digests.concat())));
    for (name, bytes) in all {
        files::write_atomically(&root.join(name), bytes)?;
    }
    Ok(root)
}
