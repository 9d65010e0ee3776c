//! The identity of a toolchain: a digest of all its files' contents.
//!
//! They are read again only when an inode or its change time differs. Unlike the size and the
//! modification time, a program cannot set those back.

use std::{
    collections::{BTreeMap, HashSet},
    fs::Metadata,
    os::unix::{
        ffi::OsStrExt,
        fs::{FileExt, MetadataExt},
    },
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::Result;
use kernel_matrix_scan::replaced;

use super::{Key, read_sealed, write_sealed};
use crate::{store::Home, sys::files};

/// A larger file is not searched for the folder that it was installed in.
const LARGEST_RELOCATED: u64 = 256 << 20;
/// A file that changed this few seconds ago could change again within one tick of its clock.
const SETTLED_AFTER: i64 = 2;

#[derive(Default)]
struct Listing {
    entries: Vec<(PathBuf, Metadata)>,
    /// The folders outside that links have led to.
    followed: HashSet<PathBuf>,
}

pub(super) fn of(home: &Home, root: &Path) -> Result<String> {
    let now = i64::try_from(SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs())?;
    let mut listing = Listing::default();
    listing.add(root.to_owned(), root.metadata()?, &root.canonicalize()?)?;

    let mut stamp = Vec::new();
    for (path, file) in &listing.entries {
        stamp.extend_from_slice(path.as_os_str().as_bytes());
        for number in [file.ino() as i64, file.ctime(), file.ctime_nsec()] {
            stamp.extend_from_slice(&number.to_le_bytes());
        }
    }
    let stamp = files::sha256(stamp);
    let (memo, key) = (memo(home, root), Key::of("fingerprint", (root, stamp)));
    if let Some(known) = read_sealed(&memo, &key) {
        return Ok(String::from_utf8(known)?);
    }
    let line = |(path, file): &(PathBuf, Metadata)| -> Result<String> {
        Ok(format!("{:?} {}\n", path.strip_prefix(root)?, contents(path, file, root)?))
    };
    let mut lines = listing.entries.iter().map(line).collect::<Result<Vec<_>>>()?;
    lines.sort();
    let fingerprint = files::sha256(lines.concat());
    if listing.entries.iter().all(|(_, file)| file.ctime() + SETTLED_AFTER <= now) {
        let _ = write_sealed(&memo, &key, fingerprint.as_bytes());
    }
    Ok(fingerprint)
}

/// The file that remembers a fingerprint. Its time is that of the last use.
pub(super) fn memo(home: &Home, root: &Path) -> PathBuf {
    home.index().join("fingerprints").join(files::short_digest(root.as_os_str().as_bytes()))
}

impl Listing {
    fn add(&mut self, path: PathBuf, file: Metadata, root: &Path) -> Result<()> {
        if file.is_dir() {
            for entry in std::fs::read_dir(&path)? {
                let entry = entry?;
                // Bytecode follows from its sources. The store's records name its folder.
                let name = entry.file_name();
                if !matches!(
                    name.as_bytes(),
                    b"__pycache__" | b"toolchain.json" | b"toolchain.files"
                ) {
                    self.add(entry.path(), entry.metadata()?, root)?;
                }
            }
            return Ok(());
        }
        // A link to a neighbour needs no look, since that neighbour gets its own.
        let is_far = |target: PathBuf| {
            target.as_os_str().as_bytes().contains(&b'/') || target == Path::new("..")
        };
        let leads_far = file.is_symlink() && path.read_link().is_ok_and(is_far);
        let target = leads_far.then(|| path.canonicalize().ok()).flatten();
        if let Some(target) = target.filter(|target| !target.starts_with(root))
            && (target.is_file() || (!root.starts_with(&target) && self.followed.insert(target)))
        {
            self.add(path.clone(), path.metadata()?, root)?;
        }
        self.entries.push((path, file));
        Ok(())
    }
}

/// A digest that is the same wherever the toolchain was installed.
fn contents(path: &Path, file: &Metadata, root: &Path) -> Result<String> {
    let bytes = match file {
        _ if file.is_symlink() => fs_err::read_link(path)?.as_os_str().as_bytes().to_vec(),
        _ if !file.is_file() => Vec::new(),
        _ if file.len() > LARGEST_RELOCATED => return large_contents(path, file),
        _ if path == root => return files::file_sha256(path),
        _ => fs_err::read(path)?,
    };
    let mut portable = replaced(&bytes, root.as_os_str().as_bytes(), b"");
    if portable.len() != bytes.len() {
        // In a binary, conda pads the folder's name to a fixed length.
        portable = replaced(&portable, &[0], b"");
    }
    Ok(format!("{} {}", files::sha256(portable), file.mode() & 0o100))
}

/// A digest of a file that is mostly holes, as PyTorch's are, and that toolchains share by links.
fn large_contents(path: &Path, file: &Metadata) -> Result<String> {
    const BLOCK: usize = 1 << 16;
    static KNOWN: Mutex<BTreeMap<[i64; 4], String>> = Mutex::new(BTreeMap::new());
    let identity = [file.dev() as i64, file.ino() as i64, file.ctime(), file.ctime_nsec()];
    let known = || KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(digest) = known().get(&identity) {
        return Ok(digest.clone());
    }
    let (opened, zeros) = (fs_err::File::open(path)?, vec![0; BLOCK]);
    let (mut buffer, mut blocks) = (zeros.clone(), file.len().to_string());
    for start in (0..file.len()).step_by(BLOCK) {
        let block = &mut buffer[..BLOCK.min((file.len() - start) as usize)];
        opened.file().read_exact_at(block, start)?;
        blocks.push(' ');
        if *block != zeros[..block.len()] {
            blocks.push_str(&files::sha256(block));
        }
    }
    Ok(known().entry(identity).or_insert(files::sha256(blocks)).clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_file_is_known_by_its_bytes_and_their_places() {
        let top = tempfile::tempdir().unwrap();
        let digest = |name: &str, at: u64, bytes: &[u8]| {
            let path = top.path().join(name);
            let file = std::fs::File::create(&path).unwrap();
            file.set_len(300_000).unwrap();
            file.write_all_at(bytes, at).unwrap();
            large_contents(&path, &file.metadata().unwrap()).unwrap()
        };
        assert_eq!(digest("hole", 0, b""), digest("zeros", 0, &[0; 200_000]));
        assert_ne!(digest("first", 0, b"x"), digest("second", 1 << 16, b"x"));
        assert_ne!(digest("last", 299_999, b"x"), digest("none", 0, b""));
    }
}
