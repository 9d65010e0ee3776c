//! Unoptimised objects that supply what optimised ones might not.
//!
//! Without `-O`, a compiler keeps a copy of each inline function and template that a file uses.
//! Another file that only declares one then links, though it would not in a real build.

use std::collections::HashSet;

use anyhow::Result;
use object::{LittleEndian, Object, ObjectSymbol, elf::STB_GLOBAL, read::elf::ElfFile64};

use crate::compile::plan::{Plan, Step};

/// Those of the `unoptimised` steps with a copy that another object of the plan needs.
pub(crate) fn lenders<'p>(plan: &Plan, unoptimised: &[&'p Step]) -> Result<Vec<&'p Step>> {
    let objects: Vec<_> = plan.steps().filter(|step| step.source.is_some()).collect();
    if unoptimised.is_empty() || objects.len() == 1 {
        return Ok(Vec::new());
    }
    let (mut needed, mut copies) = (HashSet::new(), Vec::new());
    for step in objects {
        let bytes = fs_err::read(&step.output)?;
        let Ok(file) = ElfFile64::<LittleEndian>::parse(bytes.as_slice()) else {
            return Ok(unoptimised.to_vec());
        };
        let own = unoptimised.iter().find(|own| own.output == step.output);
        for symbol in file.symbols().filter(|symbol| !symbol.is_local()) {
            if symbol.is_undefined() {
                needed.insert(symbol.name_bytes()?.to_vec());
            } else if let Some(own) = own.filter(|_| symbol.elf_symbol().st_bind() != STB_GLOBAL) {
                copies.push((*own, symbol.name_bytes()?.to_vec()));
            }
        }
    }
    copies.retain(|(_, name)| needed.contains(name));
    copies.dedup_by_key(|(step, _)| &step.output);
    Ok(copies.into_iter().map(|(step, _)| step).collect())
}
