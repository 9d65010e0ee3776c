//! Finds the binaries that a build made.

use std::path::{Path, PathBuf};

use object::{Object, ObjectKind, ReadCache};
use walkdir::WalkDir;

/// The shared libraries and programs below a folder, in order and without links to them.
pub(super) fn below(folder: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    let files = entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path());
    files.filter(|file| is_loadable(file)).collect()
}

fn is_loadable(file: &Path) -> bool {
    let Ok(opened) = std::fs::File::open(file) else { return false };
    let data = ReadCache::new(opened);
    // A cubin is an ELF file too, for another machine.
    object::File::parse(&data).is_ok_and(|elf| {
        matches!(elf.kind(), ObjectKind::Dynamic | ObjectKind::Executable)
            && elf.section_by_name(".dynamic").is_some()
            && elf.architecture() != object::Architecture::Unknown
    })
}
