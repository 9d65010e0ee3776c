//! The Python packages that a `setup.py` needs without anyone having to say so.

use std::path::Path;

use lazy_regex::{regex, regex_is_match};

use super::survey::read;

/// Those of `pyproject.toml`, and the usual helpers that `setup.py` imports without declaring.
pub(super) fn implied(project: &Path) -> Vec<String> {
    let text = read(&project.join("pyproject.toml"));
    let table: toml::Table = text.parse().unwrap_or_default();
    let declared = table.get("build-system").and_then(|system| system.get("requires")?.as_array());
    let declared =
        declared.into_iter().flatten().filter_map(toml::Value::as_str).map(str::to_owned);

    let mut all: Vec<_> = declared.chain(imported_helpers(project)).collect();
    // The cell has its own PyTorch and build tools, and a build does not import what needs PyTorch.
    all.retain(|requirement| {
        !regex_is_match!(r"(?i)^\s*(torch\w*|triton|pip|ninja)\s*([^\w.-]|$)", requirement)
    });
    // The cell's Python has the newest of these, which serve unless there is an upper bound.
    all.retain(|requirement| {
        !regex_is_match!(r"(?i)^\s*(setuptools|wheel|packaging)\s*(>=?[^,;]*)?$", requirement)
    });
    all.sort();
    all.dedup();
    all
}

/// The usual helpers that a project's `setup.py` imports.
pub(crate) fn imported_helpers(project: &Path) -> Vec<String> {
    let setup = read(&project.join("setup.py"));
    let imports = regex!(r"(?m)^\s*(?:import|from) (numpy|Cython|pybind11|psutil)\b");
    imports.captures_iter(&setup).map(|import| import[1].to_lowercase()).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn declared_and_imported_packages_are_taken_but_not_torch() {
        let folder = tempfile::tempdir().unwrap();
        let requires = "requires = ['torch>=2', 'setuptools', 'setuptools-scm>=8']";
        fs::write(folder.path().join("pyproject.toml"), format!("[build-system]\n{requires}"))
            .unwrap();
        fs::write(
            folder.path().join("setup.py"),
            b"\xef\xbb\xbfimport numpy as np\r\n# import psutil \xe9\r\n",
        )
        .unwrap();
        assert_eq!(implied(folder.path()), ["numpy", "setuptools-scm>=8"]);
    }
}
