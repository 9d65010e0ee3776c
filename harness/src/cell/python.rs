//! The cell's own Python environment, and what its Pythons were seen to look at.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::Result;
use fs_err as fs;
use serde::Deserialize;

use super::{Findings, Workspace, emulated_torch, external_paths::ExternalPaths};
use crate::sys::{
    files::{self, text},
    process::Finished,
    stop::Stop,
};

const WATCH: &str = include_str!("../../python/watch.py");
/// The one file of the environment's `site-packages` that no build installed.
pub(crate) const PATH_FILE: &str = "_kernel_matrix.pth";
/// Set for a Python whose own reads do not matter.
pub(crate) const UNWATCHED: &str = "KERNEL_MATRIX_UNWATCHED";
const NO_PKG_RESOURCES: &str =
    "raise ModuleNotFoundError(\"No module named 'pkg_resources'\", name=__name__)\n";
/// The signals that end a child unasked. The first does so only when the machine steps in.
const FAULTS: [(i32, &str); 5] =
    [(9, "SIGKILL"), (15, "SIGTERM"), (11, "SIGSEGV"), (7, "SIGBUS"), (6, "SIGABRT")];

/// Makes the cell's virtual environment, in which pip can neither add to a toolchain nor take from it.
pub(crate) fn create_environment(workspace: &Workspace<'_>) -> Result<()> {
    let watch = workspace.folder.join("watch");
    let folders = workspace.toolchain.folders().into_iter();
    let names = folders.flat_map(|(_, at)| [workspace.store.home.behind_link(&at), Some(at)]);
    let toolchains: Vec<_> = names.flatten().collect();
    let settings = serde_json::json!({
        "subject": workspace.sources(), "cell": workspace.folder, "toolchains": toolchains,
        "network": workspace.subject.config.build.network,
    });
    files::create(&watch.join("settings.json"), settings.to_string())?;
    files::create(&watch.join("_kernel_matrix_watch.py"), WATCH)?;
    emulated_torch::install(&watch)?;
    files::clear(&watch.join("seen"))?;
    if has_stray_pkg_resources(workspace) {
        files::create(&watch.join("pkg_resources.py"), NO_PKG_RESOURCES)?;
    }
    let (python, programs) = (workspace.toolchain.python(), workspace.venv().join("bin"));
    let home = text(python.parent().unwrap_or(&python));
    files::create(
        &workspace.venv().join("pyvenv.cfg"),
        format!("home = {home}\ninclude-system-site-packages = true\n"),
    )?;
    for suffix in ["", "3", &workspace.cell.python.truncated(2).to_string()] {
        files::symlink(&python, &programs.join(format!("python{suffix}")))?;
        let pip = programs.join(format!("pip{suffix}"));
        files::remove(&pip)?;
        files::create(&pip, "#!/bin/sh\nexec \"$(dirname \"$0\")/python\" -m pip \"$@\"\n")?;
        files::set_mode(&pip, 0o755)?;
    }
    let site = site_packages(workspace, &workspace.venv());
    add_path_file(workspace, &site, workspace.toolchain.site_packages())
}

/// Whether the setuptools that came with Python has `pkg_resources`, and lies behind one that has not.
fn has_stray_pkg_resources(workspace: &Workspace<'_>) -> bool {
    let own = files::normalize(&workspace.toolchain.python().join("../.."));
    let mut folders = workspace.toolchain.site_packages().into_iter();
    let first = folders.find(|folder| folder.join("setuptools").is_dir());
    first.is_some_and(|folder| !folder.join("pkg_resources").exists())
        && site_packages(workspace, &own).join("pkg_resources").exists()
}

/// Has the Python of `site` find `folders`, be watched, and run PyTorch on the emulated GPU.
pub(crate) fn add_path_file(
    workspace: &Workspace<'_>,
    site: &Path,
    mut folders: Vec<PathBuf>,
) -> Result<()> {
    folders.push(workspace.folder.join("watch"));
    let (lines, torch) = (path_lines(&folders), emulated_torch::PACKAGE);
    files::create(&site.join(PATH_FILE), format!("{lines}import {torch}, _kernel_matrix_watch\n"))
}

/// The lines of a `.pth` file that add these folders. Python reads it in the locale's encoding, so
/// they are kept to ASCII.
pub(crate) fn path_lines(folders: &[PathBuf]) -> String {
    let line = |folder: &PathBuf| {
        let escaped =
            text(folder).chars().map(|c| format!("\\U{:08x}", u32::from(c))).collect::<String>();
        format!("import site; site.addsitedir('{escaped}')\n")
    };
    folders.iter().map(line).collect()
}

pub(crate) fn site_packages(workspace: &Workspace<'_>, environment: &Path) -> PathBuf {
    environment.join(format!("lib/python{}/site-packages", workspace.cell.python.truncated(2)))
}

/// What `watch.py` writes.
#[derive(Default, Deserialize)]
pub(crate) struct Observations {
    external: BTreeMap<PathBuf, bool>,
    is_whole: bool,
    absent: Vec<PathBuf>,
    listed: Vec<PathBuf>,
    unset: BTreeSet<String>,
    setuptools: Option<String>,
    exit_codes: BTreeSet<i32>,
}

/// Has the copies that hipify has written so far named as the files that it read.
pub(crate) fn note_hipified(workspace: &Workspace<'_>) {
    let lines = fs::read(workspace.folder.join("watch/hipified.jsonl")).unwrap_or_default();
    for copies in serde_json::Deserializer::from_slice(&lines).into_iter().map_while(Result::ok) {
        workspace.paths.add_copies(copies);
    }
}

/// What the Pythons that have ended since the last call looked at.
pub(crate) fn take_observations(
    workspace: &Workspace<'_>,
    findings: &mut Findings,
) -> Result<Observations> {
    note_hipified(workspace);
    let mut all = Observations::default();
    for (_, file) in files::entries(&workspace.folder.join("watch/seen")) {
        let seen: Observations = serde_json::from_slice(&fs::read(&file)?).unwrap_or_default();
        fs::remove_file(file)?;
        findings.external.is_incomplete |= !seen.is_whole;
        for (path, is_listed) in seen.external {
            *findings.external.paths.entry(path).or_default() |= is_listed;
        }
        findings.unset_variables.extend(seen.unset);
        if let Some(version) = seen.setuptools.and_then(|text| text.parse().ok()) {
            findings.setuptools = Some(version);
        }
        all.absent.extend(seen.absent);
        all.listed.extend(seen.listed);
        all.exit_codes.extend(seen.exit_codes);
    }
    Ok(all)
}

impl Observations {
    /// An error if the program `what` did not run as it would have in the user's own folder.
    pub(crate) fn check(
        &self,
        workspace: &Workspace<'_>,
        what: &str,
        finished: &Finished,
        findings: &mut Findings,
    ) -> Result<(), Stop> {
        // A probe may be meant to crash, but what goes on after a kill is not the real build.
        for (signal, name) in if finished.succeeded() { &FAULTS[..1] } else { &FAULTS } {
            // A shell exits with the latter.
            if self.exit_codes.contains(&-signal) || self.exit_codes.contains(&(128 + signal)) {
                return Err(Stop::Error(format!("{what}: a child was ended by {name}")));
            }
        }
        let mut external = ExternalPaths::new(workspace, findings);
        external.check_looked_for(&self.absent)?;
        external.check_listed(&self.listed)
    }
}
