//! Freeing the parts of a library that the loader never reads.

use std::{os::unix::fs::FileExt, path::Path};

use anyhow::{Context, Result};
use fs_err as fs;
use object::{
    LittleEndian as LE, ReadCache,
    elf::{FileHeader64, SHT_NOBITS},
    read::elf::FileHeader,
};
use rustix::fs::{FallocateFlags, fallocate};

/// Turns a library's GPU code and its debugger's symbols into holes. It still loads and links.
pub(crate) fn hollow(path: &Path) -> Result<()> {
    let attempt = || -> Result<()> {
        let file = fs::OpenOptions::new().read(true).write(true).open(path)?.into_parts().0;
        let data = &ReadCache::new(file.try_clone()?);
        let header = FileHeader64::<LE>::parse(data)?;
        let table = header.sections(LE, data)?;
        for (index, section) in table.enumerate() {
            let name = table.section_name(LE, section)?;
            if matches!(name, b".symtab" | b".strtab") {
                let mut gone = *section;
                gone.sh_type.set(LE, SHT_NOBITS);
                let at = header.e_shoff.get(LE) + (index.0 * size_of_val(section)) as u64;
                file.write_all_at(object::bytes_of(&gone), at)?;
            } else if name != b".nv_fatbin" {
                continue;
            }
            let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            // A file system that has no holes keeps the bytes, which do no harm.
            let _ = fallocate(&file, punch, section.sh_offset.get(LE), section.sh_size.get(LE));
        }
        Ok(())
    };
    attempt().with_context(|| format!("cannot trim {}", path.display()))
}
