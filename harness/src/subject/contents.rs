//! Which files, folders and links make up a subject.

use std::{
    collections::{HashMap, VecDeque},
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use kernel_matrix_cells::{
    InputError, LOCK_FILE,
    results::{DEFAULT_OUT, REPORT_FILES},
};
use lazy_regex::regex_is_match;
use walkdir::WalkDir;

use super::{Subject, links};
use crate::sys::limits::{TREE_BYTES, TREE_DEPTH, TREE_ENTRIES};

/// What commands write into the report's folder, beside the reports and the marked `cells/`.
const OUTPUTS: [&str; 5] = [LOCK_FILE, "baseline.json", "blame.md", "bundle.tar.gz", "bench.json"];

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kind {
    /// A file, or a link to one that is no part of the subject otherwise.
    File,
    Folder,
    /// A link to a folder that is no part of the subject otherwise. Its contents follow.
    LinkedFolder,
    /// A link to this name of the subject, which need not exist.
    Link(PathBuf),
}

/// Names relative to the root. A folder comes before what it holds.
pub(crate) type Contents = Vec<(PathBuf, Kind)>;

impl Subject {
    /// Its [`contents`], without the cache and what a run writes into `out`.
    pub(crate) fn contents(&self, out: Option<&Path>) -> Result<Contents> {
        contents(&self.root, Some(&self.cache), out)
    }
}

/// All that is below `root`, but for [litter](is_litter), the folder `cache`, and what a run writes
/// into `out`. A tree beyond the limits is refused.
pub(super) fn contents(root: &Path, cache: Option<&Path>, out: Option<&Path>) -> Result<Contents> {
    let root = fs::canonicalize(root)?;
    let outputs = REPORT_FILES.into_iter().chain(OUTPUTS);
    let except = outputs.filter_map(|name| Some(out?.join(name))).chain(cache.map(Path::to_owned));
    let mut walk = Walk { except: except.collect(), ..Walk::default() };
    walk.below(&root, Path::new(""))?;
    // Links come last, so that each file has its own name if it has one.
    while let Some((name, link)) = walk.links.pop_front() {
        walk.follow(name, &link)?;
    }
    // Whether the report goes into the subject changes nothing for a build.
    if let Some(out) = out.and_then(|out| walk.names.get(out)) {
        let is_inside = |(name, _): &(PathBuf, Kind)| name.parent() == Some(out);
        if !walk.contents.iter().any(is_inside) {
            walk.contents.retain(|(name, _)| name != out);
        }
    }
    Ok(walk.contents)
}

#[derive(Default)]
struct Walk {
    except: Vec<PathBuf>,
    contents: Contents,
    /// By real path.
    names: HashMap<PathBuf, PathBuf>,
    /// The name and path of each link that is still to be followed.
    links: VecDeque<(PathBuf, PathBuf)>,
    bytes: u64,
}

impl Walk {
    /// Adds what the real folder `top` holds, below the name `prefix`.
    fn below(&mut self, top: &Path, prefix: &Path) -> Result<()> {
        self.names.insert(top.to_owned(), prefix.to_owned());
        let mut entries = WalkDir::new(top).min_depth(1).sort_by_file_name().into_iter();
        while let Some(entry) = entries.next() {
            let entry = match entry {
                Err(e) if e.io_error().is_some_and(|e| e.kind() == ErrorKind::NotFound) => continue,
                entry => {
                    entry.context("every file of a subject is copied, and has to be readable")?
                }
            };
            let (path, kind) = (entry.path(), entry.file_type());
            let name = prefix.join(path.strip_prefix(top)?);
            // In a worktree or a submodule, `.git` is a file that leads to the user's repository.
            let is_left_out = self.except.iter().any(|left| left == path) || path.ends_with(".git");
            if is_left_out || (kind.is_dir() && is_litter(path)) {
                // Left out.
            } else if kind.is_symlink() {
                self.admit(&name)?;
                self.links.push_back((name, path.to_owned()));
            } else if let Some(known) = self.names.get(path) {
                self.add(name, Kind::Link(known.clone()), path)?;
            } else if kind.is_file() {
                self.add(name, Kind::File, path)?;
            } else if kind.is_dir() {
                self.add(name, Kind::Folder, path)?;
                continue;
            }
            if kind.is_dir() {
                entries.skip_current_dir();
            }
        }
        Ok(())
    }

    fn follow(&mut self, name: PathBuf, link: &Path) -> Result<()> {
        let Ok(real) = link.canonicalize() else {
            let target = links::dangling_target(&name, &fs::read_link(link)?);
            return self.add(name, Kind::Link(target), link);
        };
        if let Some(known) = self.names.get(&real) {
            self.add(name, Kind::Link(known.clone()), &real)?;
        } else if real.is_file() {
            self.add(name, Kind::File, &real)?;
        } else if real.is_dir() && !is_litter(link) && !self.except.contains(&real) {
            self.add(name.clone(), Kind::LinkedFolder, &real)?;
            self.below(&real, &name)?;
        }
        Ok(())
    }

    fn add(&mut self, name: PathBuf, kind: Kind, real: &Path) -> Result<()> {
        if kind == Kind::File {
            self.bytes = self.bytes.saturating_add(real.metadata().map_or(0, |file| file.len()));
        }
        self.admit(&name)?;
        self.names.entry(real.to_owned()).or_insert_with(|| name.clone());
        self.contents.push((name, kind));
        Ok(())
    }

    fn admit(&self, name: &Path) -> Result<()> {
        let beyond = |limit: String| {
            InputError(format!(
                "the subject has more than {limit}, reached at {}; a folder that holds a file \
                 named CACHEDIR.TAG is left out",
                name.display()
            ))
        };
        let (depth, count) = (name.components().count(), self.contents.len() + self.links.len());
        ensure!(self.bytes <= TREE_BYTES, beyond(format!("{} GiB", TREE_BYTES >> 30)));
        ensure!(depth <= TREE_DEPTH, beyond(format!("{TREE_DEPTH} levels of folders")));
        ensure!(count < TREE_ENTRIES, beyond(format!("{TREE_ENTRIES} files and folders")));
        Ok(())
    }
}

/// Whether a folder is a cache, an environment or an earlier build.
pub(super) fn is_litter(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let in_build = folder.parent().is_some_and(|parent| parent.ends_with("build"));
    [".git", "__pycache__", DEFAULT_OUT].contains(&&*name)
        || (in_build && regex_is_match!(r"^(lib|temp)\.(linux|macosx|win)", &name))
        || ["CACHEDIR.TAG", "pyvenv.cfg", "conda-meta"].iter().any(|m| folder.join(m).exists())
}
