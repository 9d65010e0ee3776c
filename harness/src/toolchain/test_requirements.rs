//! The Python packages of a cell's tests. They go with the cell's PyTorch, and never replace it.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::Result;
use lazy_regex::{regex_captures, regex_is_match};
use pep440_rs::VersionSpecifiers;
use serde::{Deserialize, Serialize};

use super::{
    Toolchain,
    requirements::{self, Python, project},
};
use crate::{
    store::{Recipe, Source, Staging, Store, python},
    sys::files,
};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct TestRequirements {
    /// Those that the tests cannot do without.
    pub(crate) named: Vec<String>,
    /// Those that the project declares, of which as many are taken as can be.
    pub(crate) implied: Vec<String>,
}

impl Toolchain {
    /// A prefix with those of `wanted` that the cell lacks, and the implied ones that cannot be had.
    pub(crate) fn test_requirements(
        &self,
        store: &Store,
        wanted: &TestRequirements,
    ) -> Result<(Option<PathBuf>, Vec<String>)> {
        let python = Python { root: &self.python, version: &self.python_version };
        let own = self.site_packages();
        // What the cell has is not fetched, but no other package may swap it for an unfit release.
        let mut constraints = Vec::new();
        let mut lacking = |list: &[String]| {
            let mut lacking = Vec::new();
            for one in BTreeSet::from_iter(list) {
                if !one.contains(['[', ';', '@']) && (python.has(one) || is_met(one, &own)) {
                    constraints.push(one.clone());
                } else if !regex_is_match!(
                    r"^(torch|(pytorch-)?triton|cuda-toolkit|nvidia-.*|pip)$",
                    &project(one)
                ) {
                    lacking.push(one.clone());
                }
            }
            lacking
        };
        let (named, mut implied) = (lacking(&wanted.named), lacking(&wanted.implied));
        implied.retain(|one| !named.contains(one));
        // One that is named by an address would have to be built.
        let (mut left_out, implied): (Vec<_>, Vec<_>) =
            implied.into_iter().partition(|one| one.contains('@'));
        if named.is_empty() && implied.is_empty() {
            return Ok((None, left_out));
        }

        constraints.retain(|one| project(one) != "torch");
        if let Some(torch) = &self.torch {
            constraints.push(format!("torch=={}", torch.version));
            if torch.is_store_wheel {
                let its_own = requirements::wanted_by_torch(python, torch)?;
                constraints.extend(its_own.into_iter().filter(|one| !one.contains('[')));
            }
        }
        // What was built against NumPy 1 does not load with a later one.
        if is_met("numpy<2", &own) {
            constraints.push("numpy<2".to_owned());
        }
        // pytest alone is the same for every cell.
        if named == ["pytest"] && implied.is_empty() {
            constraints.clear();
        }
        let digest = files::short_digest(format!("{named:?} {implied:?} {constraints:?}"));
        let prefix = store.ensure_since_format_2(&Recipe {
            name: format!("test-requires-{digest}-{}", python::tag(python.version)),
            basis: Vec::new(),
            sources: vec![Source::Resolved {
                requirements: named,
                optional: implied.clone(),
                constraints,
                python: python.version.truncated(2),
                interpreter: python::executable(python.root),
            }],
            finish: &|staging: &Staging<'_>| requirements::install(python, staging),
        })?;
        let folders = [vec![python.site_packages(&prefix)], own].concat();
        left_out.extend(implied.into_iter().filter(|one| !is_met(one, &folders)));
        Ok((Some(prefix), left_out))
    }
}

/// Whether the release that Python finds first in these folders meets a requirement.
fn is_met(requirement: &str, folders: &[PathBuf]) -> bool {
    let mut entries = folders.iter().flat_map(|folder| files::entries(folder));
    let release = entries.find_map(|(entry, _)| {
        let (_, name, release) = regex_captures!(r"^(.+)-([^-]+)\.dist-info$", &entry)?;
        if project(name) == project(requirement) { release.parse().ok() } else { None }
    });
    let bounds = regex_captures!(r"^\s*[\w.-]+\s*(?:\[.*\])?(.*)$", requirement);
    let bounds = bounds.and_then(|(_, bounds)| bounds.trim().parse::<VersionSpecifiers>().ok());
    release.zip(bounds).is_some_and(|(release, bounds)| bounds.contains(&release))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_release_on_the_path_has_to_meet_a_requirement() {
        let top = tempfile::tempdir().unwrap();
        let folders = ["tests", "torch"].map(|name| top.path().join(name));
        for (folder, release) in folders.iter().zip(["1.26.4", "2.3.0"]) {
            files::clear(&folder.join(format!("Num_Py-{release}.dist-info"))).unwrap();
        }
        let met = ["num-py", "num.py[all] >=1.2, <2", "num-py>=2", "six"];
        assert_eq!(met.map(|one| is_met(one, &folders)), [true, true, false, false]);
    }
}
