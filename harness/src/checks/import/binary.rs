//! What a library or a program says of itself.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use kernel_matrix_cells::{
    Version,
    results::{Module, ModuleCheck},
};
use lazy_regex::{regex_captures, regex_is_match, regex_replace};
use object::{
    Endianness, Object, ObjectKind, ObjectSection, ObjectSymbol, ReadCache, SymbolKind, elf,
    read::elf::ElfFile64,
};

use super::symbols::demangle;
use crate::{cell::Workspace, frontends::Built, sys::files::text};

#[derive(Default)]
pub(super) struct Binary {
    /// With no links in it.
    pub(super) path: PathBuf,
    /// The name under which Python would import it.
    pub(super) name: String,
    pub(super) is_program: bool,
    /// The loader that a program asks for.
    pub(super) interpreter: Option<String>,
    pub(super) soname: Option<String>,
    pub(super) needed: Vec<String>,
    pub(super) inits: Vec<Init>,
    /// The symbol versions that it needs, such as `GLIBC_2.17`.
    versions: Vec<String>,
}

/// A function that was meant to be a module's `PyInit_`.
pub(super) struct Init {
    pub(super) module: String,
    is_mangled: bool,
    is_exported: bool,
}

impl Binary {
    pub(super) fn read(path: &Path, built: &Built) -> Result<Self> {
        let mut binary = Self { path: fs_err::canonicalize(path)?, ..Self::default() };
        let data = ReadCache::new(std::fs::File::open(path)?);
        // A project may ship libraries for 32-bit machines, which then just fail to load.
        if object::FileKind::parse(&data)? == object::FileKind::Elf64 {
            binary.fill(&data).with_context(|| format!("cannot read {}", path.display()))?;
        }
        binary.name = binary.name_by_place(built);
        if built.has_free_names
            && let (None, Some(init)) = (binary.own_init(), binary.inits.first())
        {
            binary.name = init.module.clone();
        }
        Ok(binary)
    }

    fn fill(&mut self, data: &ReadCache<std::fs::File>) -> Result<()> {
        let file = ElfFile64::<Endianness, _>::parse(data)?;
        let string = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        if let Some(section) = file.section_by_name(".interp") {
            self.interpreter = Some(string(section.data()?).trim_end_matches('\0').to_owned());
        }
        self.is_program = file.kind() == ObjectKind::Executable
            || (self.interpreter.is_some() && !self.file_name().contains(".so"));
        let table = file.elf_dynamic_table()?;
        for entry in table.iter() {
            if entry.tag == elf::DT_NEEDED {
                self.needed.push(string(table.string(entry)?));
            } else if entry.tag == elf::DT_SONAME {
                self.soname = Some(string(table.string(entry)?));
            }
        }

        let (endian, sections) = (file.endian(), file.elf_section_table());
        if let Some((mut libraries, link)) = sections.gnu_verneed(endian, data)? {
            let strings = sections.strings(endian, data, link)?;
            while let Some((_, mut versions)) = libraries.next()? {
                while let Some(version) = versions.next()? {
                    self.versions.push(string(version.name(endian, strings)?));
                }
            }
        }

        // One read of a whole table of names is far quicker than one for each symbol.
        for (table, names, is_exported) in
            [(file.dynamic_symbols(), ".dynstr", true), (file.symbols(), ".strtab", false)]
        {
            let Some(names) = file.section_by_name(names) else { continue };
            let names = names.data()?;
            for symbol in table.filter(|s| s.kind() == SymbolKind::Text && !s.is_undefined()) {
                let start = symbol.elf_symbol().st_name.get(endian) as usize;
                let name = names.get(start..).unwrap_or_default().split(|byte| *byte == 0).next();
                let name = str::from_utf8(name.unwrap_or_default()).unwrap_or_default();
                // A Python that is linked in brings the functions of its own modules.
                if name == "Py_Initialize" {
                    self.inits.clear();
                    return Ok(());
                }
                self.inits.extend(Init::of(name, is_exported));
            }
        }
        Ok(())
    }

    fn name_by_place(&self, built: &Built) -> String {
        let file = self.file_name();
        let folders = self.installed_path(built).and_then(Path::parent).into_iter().flatten();
        let mut parts: Vec<_> = folders.map(|part| part.to_string_lossy()).collect();
        if !parts.iter().all(|part| regex_is_match!(r"^\w+$", part)) {
            parts.clear();
        }
        // Such a file is its package's own module.
        if parts.is_empty() || !file.starts_with("__init__.") {
            parts.extend(file.split('.').next().map(Into::into));
        }
        parts.join(".")
    }

    fn installed_path(&self, built: &Built) -> Option<&Path> {
        self.path.strip_prefix(built.site.as_ref()?.canonicalize().ok()?).ok()
    }

    pub(super) fn file_name(&self) -> String {
        self.path.file_name().unwrap_or_default().display().to_string()
    }

    /// Its file's name without Python's tag, so that a message is the same in every cell.
    pub(super) fn label(&self) -> String {
        regex_replace!(r"\.cpython-[\w-]+", &self.file_name(), "").into_owned()
    }

    /// Whether `other` links to it.
    pub(super) fn is_needed_by(&self, other: &Self) -> bool {
        let name = self.soname.clone().unwrap_or_else(|| self.file_name());
        other.needed.iter().any(|needed| Path::new(needed).ends_with(&name))
    }

    fn stem(&self) -> &str {
        self.name.rsplit('.').next().unwrap_or_default()
    }

    /// The function for its own name, and the exported one if there are several.
    pub(super) fn own_init(&self) -> Option<&Init> {
        let own = self.inits.iter().filter(|init| init.module == self.stem());
        own.min_by_key(|init| (init.is_mangled, !init.is_exported))
    }

    /// Why Python would not find the function that it looks for.
    pub(super) fn init_fault(&self) -> Option<String> {
        let wanted = format!("PyInit_{}", self.stem());
        match (self.own_init(), self.inits.first()) {
            (Some(Init { is_mangled: true, .. }), _) => Some(format!(
                "{wanted} has a C++ name, for want of extern \"C\"; declare it with PyMODINIT_FUNC"
            )),
            (Some(Init { is_exported: false, .. }), _) => {
                Some(format!("{wanted} is hidden; declare it with PyMODINIT_FUNC, and export it"))
            }
            (Some(_), _) => None,
            (None, Some(other)) => Some(format!("it has PyInit_{}, not {wanted}", other.module)),
            (None, None) => Some(format!("it has no {wanted}")),
        }
    }

    /// Its entry in the report.
    pub(super) fn module(
        &self,
        workspace: &Workspace<'_>,
        built: &Built,
        check: ModuleCheck,
        imported_as: Option<&str>,
    ) -> Module {
        let newest = |prefix: &str| {
            let numbers = self.versions.iter().filter_map(|name| name.strip_prefix(prefix));
            numbers.filter_map(|number| number.parse::<Version>().ok()).max()
        };
        let below = |folder: &Path| self.path.strip_prefix(folder.canonicalize().ok()?).ok();
        let file = self.installed_path(built).or(below(&workspace.sources()));
        let name = match imported_as {
            Some(name) => name.to_owned(),
            None if check == ModuleCheck::Symbols && self.own_init().is_some() => self.name.clone(),
            None => self.file_name(),
        };
        Module {
            name,
            file: text(file.or(below(&workspace.folder)).unwrap_or(&self.path)),
            check,
            glibc: newest("GLIBC_"),
            glibcxx: newest("GLIBCXX_"),
            cxxabi: newest("CXXABI_"),
        }
    }
}

impl Init {
    fn of(symbol: &str, is_exported: bool) -> Option<Self> {
        if !symbol.contains("PyInit_") {
            return None;
        }
        let name = demangle(symbol);
        let (_, module) = regex_captures!(
            r"^(?:[\w:]+::|\(anonymous namespace\)::)?PyInit_(\w+)(?:\(\))?$",
            &name
        )?;
        Some(Self { module: module.to_owned(), is_mangled: name != symbol, is_exported })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_function_itself_is_an_init() {
        for (symbol, expected) in [
            ("PyInit__C", Some(("_C", false))),
            ("_Z10PyInit_extv", Some(("ext", true))),
            ("_ZN2ns10PyInit_extEv", Some(("ext", true))),
            ("PyInit_ext.cold", None),
            ("_ZZ10PyInit_extENKUlvE_clEv", None),
            ("call_PyInit_ext", None),
        ] {
            let init = Init::of(symbol, true);
            assert_eq!(
                init.as_ref().map(|i| (i.module.as_str(), i.is_mangled)),
                expected,
                "{symbol}"
            );
        }
    }
}
