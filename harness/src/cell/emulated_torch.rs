//! The Python package that runs PyTorch's own operators on the emulated GPU's memory.

use std::path::Path;

use anyhow::Result;

use crate::sys::files;

/// What a cell's Python imports it as.
pub(super) const PACKAGE: &str = "_kernel_matrix_torch";

macro_rules! sources {
    ($($name:literal),* $(,)?) => {
        [$(($name, include_str!(concat!("../../python/emulated_torch/", $name)))),*]
    };
}

const SOURCES: [(&str, &str); 15] = sources![
    "__init__.py",
    "backends.py",
    "compilers.py",
    "dispatcher.py",
    "equivalents.py",
    "generators.py",
    "gpu.py",
    "graphs.py",
    "kernel.py",
    "memory.py",
    "precision.py",
    "refusals.py",
    "registration.py",
    "schema.py",
    "sparse.py",
];

/// Writes the package into `folder`, which is on the cell's `sys.path`.
pub(super) fn install(folder: &Path) -> Result<()> {
    for (name, text) in SOURCES {
        files::create(&folder.join(PACKAGE).join(name), text)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_of_the_package_is_carried() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("python/emulated_torch");
        let names = files::entries(&folder).into_iter().map(|(name, _)| name);
        let mut names = Vec::from_iter(names.filter(|name| name != "__pycache__"));
        names.sort();
        assert_eq!(names, SOURCES.map(|(name, _)| name));
    }
}
