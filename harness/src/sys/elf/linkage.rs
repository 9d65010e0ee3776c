//! The symbols of a shared library with their versions, which is all that a stub has to match.

use std::path::Path;

use anyhow::{Context, Result};
use object::{
    LittleEndian as LE, Object, ObjectSymbol, SymbolKind, SymbolSection, elf, read::elf::ElfFile64,
};

pub(crate) struct Symbol {
    pub(crate) name: String,
    pub(crate) version: Option<String>,
    /// The library that an undefined symbol's version belongs to.
    pub(crate) library: Option<String>,
    /// The size of a variable. A function has none.
    pub(crate) data_bytes: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Linkage {
    pub(crate) soname: Option<String>,
    pub(crate) needed: Vec<String>,
    pub(crate) symbols: Vec<Symbol>,
}

impl Linkage {
    /// With the symbols that the library defines.
    pub(crate) fn exports(path: &Path) -> Result<Self> {
        Self::read(path, false).with_context(|| format!("cannot read {}", path.display()))
    }

    /// With the symbols that the library takes from others.
    pub(crate) fn imports(path: &Path) -> Result<Self> {
        Self::read(path, true).with_context(|| format!("cannot read {}", path.display()))
    }

    fn read(path: &Path, undefined: bool) -> Result<Self> {
        let bytes = super::interface(path)?;
        let file = ElfFile64::<LE>::parse(bytes.as_slice())?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let versions = file.elf_section_table().versions(LE, bytes.as_slice())?.unwrap_or_default();
        let mut linkage = Self::default();
        for symbol in file.dynamic_symbols() {
            // Each version's own name is an absolute symbol.
            if symbol.is_undefined() != undefined
                || symbol.is_local()
                || symbol.section() == SymbolSection::Absolute
            {
                continue;
            }
            let version = versions.version(versions.version_index(LE, symbol.index()).index())?;
            linkage.symbols.push(Symbol {
                name: text(symbol.name_bytes()?),
                version: version.map(|version| text(version.name())),
                library: version.and_then(|version| version.file()).map(text),
                data_bytes: (symbol.kind() == SymbolKind::Data).then(|| symbol.size()),
            });
        }
        let table = file.elf_dynamic_table()?;
        for entry in table.iter() {
            if entry.tag == elf::DT_NEEDED {
                linkage.needed.push(text(table.string(entry)?));
            } else if entry.tag == elf::DT_SONAME {
                linkage.soname = Some(text(table.string(entry)?));
            }
        }
        Ok(linkage)
    }
}
