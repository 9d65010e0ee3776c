//! The dynamic symbols of shared libraries.

mod hollow;
mod linkage;

use std::{io::Read, path::Path};

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use object::{
    LittleEndian, Object, ObjectSymbol, ReadCache, ReadRef,
    read::elf::{ElfFile64, FileHeader},
};

pub(crate) use self::{hollow::hollow, linkage::Linkage};

/// What the loader sees of a shared library or a program.
#[derive(Debug, Default)]
pub(crate) struct Dynamic {
    pub(crate) needed: Vec<String>,
    pub(crate) exports: Vec<String>,
    /// The undefined symbols that are not weak.
    pub(crate) imports: Vec<String>,
}

pub(crate) fn read(path: &Path) -> Result<Dynamic> {
    let attempt = || -> Result<Dynamic> {
        let bytes = interface(path)?;
        let file = ElfFile64::<LittleEndian>::parse(bytes.as_slice())?;
        let mut dynamic = Dynamic::default();
        for symbol in file.dynamic_symbols().filter(|symbol| !symbol.is_local()) {
            let name = String::from_utf8_lossy(symbol.name_bytes()?).into_owned();
            match (symbol.is_undefined(), symbol.is_weak()) {
                (false, _) => dynamic.exports.push(name),
                (true, false) => dynamic.imports.push(name),
                (true, true) => {}
            }
        }
        let table = file.elf_dynamic_table()?;
        for entry in table.iter() {
            if entry.tag == object::elf::DT_NEEDED {
                dynamic.needed.push(String::from_utf8_lossy(table.string(entry)?).into_owned());
            }
        }
        Ok(dynamic)
    };
    attempt().with_context(|| format!("cannot read the symbols of {}", path.display()))
}

pub(crate) fn has_section(path: &Path, names: &[&str]) -> bool {
    let Ok(file) = std::fs::File::open(path) else { return false };
    let data = ReadCache::new(file);
    object::File::parse(&data)
        .is_ok_and(|elf| names.iter().any(|name| elf.section_by_name(name).is_some()))
}

/// Whether a file is there and is a binary; some named like libraries are linker scripts.
pub(crate) fn is_elf(path: &Path) -> bool {
    let mut magic = [0; 4];
    let read = fs::File::open(path).and_then(|mut file| file.read_exact(&mut magic));
    read.is_ok() && magic == object::elf::ELFMAG
}

/// Replaces a library with its [`interface`].
pub(crate) fn strip_to_interface(path: &Path) -> Result<()> {
    let bytes = interface(path).with_context(|| format!("cannot read {}", path.display()))?;
    fs::remove_file(path)?;
    Ok(fs::write(path, bytes)?)
}

/// A library without its code and data: the same symbols, versions and needs, in a hundredth of
/// the size. A linker accepts it in place of the original; a loader does not.
fn interface(path: &Path) -> Result<Vec<u8>> {
    use object::elf::{
        FileHeader64, SHT_DYNAMIC, SHT_DYNSYM, SHT_GNU_VERDEF, SHT_GNU_VERNEED, SHT_GNU_VERSYM,
        SHT_NOBITS, SHT_NULL, SHT_STRTAB,
    };
    const LE: LittleEndian = LittleEndian;

    let data = &ReadCache::new(fs::File::open(path)?.into_parts().0);
    let mut header = *FileHeader64::<LittleEndian>::parse(data)?;
    let mut sections = header.section_headers(LE, data)?.to_vec();
    ensure!(sections.iter().any(|s| s.sh_type.get(LE) == SHT_DYNSYM), "it has no dynamic symbols");

    let names = header.shstrndx(LE, data)? as usize;
    let tables = [SHT_DYNSYM, SHT_DYNAMIC, SHT_GNU_VERDEF, SHT_GNU_VERNEED, SHT_GNU_VERSYM];
    let dynamic = sections.iter().filter(|section| tables.contains(&section.sh_type.get(LE)));
    let strings: Vec<_> = dynamic.map(|section| section.sh_link.get(LE) as usize).collect();

    let mut out = vec![0; size_of_val(&header)];
    for (index, section) in sections.iter_mut().enumerate() {
        let (kind, start) = (section.sh_type.get(LE), out.len() as u64);
        let wanted_strings = kind == SHT_STRTAB && (index == names || strings.contains(&index));
        if tables.contains(&kind) || wanted_strings {
            let bytes = data.read_bytes_at(section.sh_offset.get(LE), section.sh_size.get(LE));
            out.extend(bytes.ok().context("it is cut short")?);
            out.resize(out.len().next_multiple_of(8), 0);
        } else if kind == SHT_NULL {
            continue;
        } else {
            section.sh_type.set(LE, SHT_NOBITS);
        }
        section.sh_offset.set(LE, start);
    }
    header.e_phoff.set(LE, 0);
    header.e_phnum.set(LE, 0);
    header.e_shoff.set(LE, out.len() as u64);
    out[..size_of_val(&header)].copy_from_slice(object::bytes_of(&header));
    out.extend(object::bytes_of_slice(&sections));
    Ok(out)
}
