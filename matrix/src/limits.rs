//! How large an input may be. `docs/configuration.md` states each of these.

use crate::InputError;

/// Of a run, before excludes and a cover take any away.
pub const MOST_CELLS: usize = 100_000;
/// Of a feedstock. More come from a mistake in `zip_keys`.
pub(crate) const MOST_VARIANTS: usize = 2000;
/// Of a TOML or YAML file, whose parsers need many times as much memory.
pub(crate) const MOST_BYTES: usize = 4 << 20;
/// Of a report or a bundle's results: some 10,000 built cells, at the built-in kernels' 0.2 MB each.
pub const MOST_REPORT_BYTES: u64 = 2 << 30;
/// Of JSON and YAML.
pub const MOST_LEVELS: usize = 64;
/// The `toml` crate's own.
pub(crate) const MOST_TOML_LEVELS: usize = 80;
/// Of a YAML file, with the copies that its anchors and aliases make.
pub(crate) const MOST_YAML_VALUES: usize = 100_000;
/// Of one Jinja expression or statement. Its operators nest, and are compiled by recursion.
pub(crate) const MOST_TAG_BYTES: usize = 4096;
/// Of all that a recipe's Jinja writes for one variant.
pub(crate) const MOST_RENDERED_BYTES: usize = 8 << 20;
/// Of a recipe's Jinja, in one rendering.
pub(crate) const MOST_JINJA_STEPS: u64 = 5_000_000;
/// Of a `[[case]]`, with the fields of its structs.
pub(crate) const MOST_ARGUMENTS: usize = 1024;
/// Of all the buffers of a `[[case]]`.
pub const MOST_CASE_ELEMENTS: usize = 1 << 25;

pub(crate) fn require_small(bytes: usize) -> Result<(), InputError> {
    if bytes > MOST_BYTES {
        return Err(InputError(format!("it is over the limit of {} MiB", MOST_BYTES >> 20)));
    }
    Ok(())
}

pub(crate) fn require_few_variants(count: usize) -> Result<(), InputError> {
    if count > MOST_VARIANTS {
        return Err(InputError(format!("the pins come to more than {MOST_VARIANTS} variants")));
    }
    Ok(())
}

pub fn too_deep(levels: usize) -> String {
    format!("it is nested beyond the limit of {levels} levels")
}
