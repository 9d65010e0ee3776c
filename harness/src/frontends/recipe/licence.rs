//! conda's tools copy the licence files into a package, and stop if one is not there.

use std::path::PathBuf;

use super::{
    package::matches,
    script::{self, Script},
};
use crate::{cell::Findings, sys::stop::Stop};

pub(super) fn check(script: &Script<'_>, findings: &mut Findings) -> Result<(), Stop> {
    let folders = [script.workspace.sources(), script::recipe_copy(script.workspace)];
    for written in &script.output.packaging.license_files {
        let name = script.expand(written);
        let is_conda_build = script.output.packaging.is_conda_build;
        let found = folders.iter().map(|folder| folder.join(&name)).find(|file| file.exists());
        let is_matched = |folder: &PathBuf| matches(folder, &name).is_ok_and(|all| !all.is_empty());
        let fault = match found {
            Some(file) if is_conda_build && file.is_dir() && !name.ends_with('/') => {
                Some("is a folder, which conda-build takes only with a `/` at its end")
            }
            Some(_) => None,
            None if !folders.iter().any(is_matched) => {
                Some("is neither in the source nor in the recipe")
            }
            None => is_conda_build.then_some("is a glob, which conda-build does not take"),
        };
        if let Some(fault) = fault {
            let message =
                format!("the licence file {} {fault}", script.workspace.paths.shorten(&name));
            findings.diagnose(script.diagnostic(message.clone(), written, 0));
            return Err(Stop::Fail(message));
        }
    }
    Ok(())
}
