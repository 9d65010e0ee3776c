//! A project with a PEP 517 back end, which pip builds and installs.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::Result;
use kernel_matrix_cells::Stage;
use lazy_regex::{regex_captures, regex_is_match};

use super::{Built, Frontend, binaries, isolation, step};
use crate::{
    cell::{Findings, Outcome, Workspace, python},
    compile::Builder,
    sys::{
        files::{self, text},
        stop::Stop,
    },
};

/// The cell has the build requirements already, and its PyTorch is the one to build against.
const INSTALL: [&str; 7] =
    ["-m", "pip", "install", "--verbose", "--no-build-isolation", "--no-deps", "--use-pep517"];

pub(super) struct Pip;

impl Frontend for Pip {
    fn build(&self, builder: &Builder<'_>) -> Outcome<Built> {
        Outcome::of(|findings| {
            let workspace = builder.workspace;
            findings.notes.extend(isolation::undeclared_imports(workspace)?);
            let mut pip = workspace.build_command(workspace.python())?;
            pip.args(INSTALL).arg("--no-compile").env(python::UNWATCHED, "1");
            for option in &workspace.subject.config.build.options {
                pip.arg(format!("--config-settings={option}"));
            }
            step::run(builder, "pip install", pip.arg("."), findings)?;
            let mut built =
                installed(workspace, &python::site_packages(workspace, &workspace.venv()))?;
            if builder.records().is_empty() {
                compile_on_import(builder, &mut built, findings)?;
            }
            Ok(built)
        })
    }

    fn has_known_inputs(&self) -> bool {
        true
    }
}

/// What a build has installed in `site`, which held nothing before.
pub(super) fn installed(workspace: &Workspace<'_>, site: &Path) -> Result<Built> {
    let mut packages = Vec::new();
    for (name, path) in files::entries(site) {
        let module = regex_captures!(r"^(\w+)(\.py)?$", &name)
            .filter(|(_, _, end)| path.is_dir() || *end == ".py");
        packages.extend(module.map(|(_, module, _)| module.to_owned()));
    }
    packages.retain(|name| name != "__pycache__");
    workspace.paths.add_copies(originals(workspace, site)?);
    Ok(Built {
        site: Some(site.to_owned()),
        packages,
        ..Built::new(workspace, binaries::below(site))
    })
}

/// For each installed source, the subject's own file that it is a copy of.
fn originals(workspace: &Workspace<'_>, site: &Path) -> Result<BTreeMap<PathBuf, PathBuf>> {
    let is_source =
        |file: &&PathBuf| regex_is_match!(r"\.(py|c|cc|cpp|cxx|cu|hip|h|hpp|cuh)$", &text(file));
    let (sources, mut by_name) = (workspace.sources(), BTreeMap::<_, Vec<_>>::new());
    for (name, _) in workspace.subject.contents(Some(workspace.out))? {
        by_name.entry(name.file_name().map(ToOwned::to_owned)).or_default().push(name);
    }
    let mut originals = BTreeMap::new();
    for name in files::files_below(site)?.iter().filter(is_source) {
        let namesakes = by_name.get(&name.file_name().map(ToOwned::to_owned)).into_iter().flatten();
        let read = |file: PathBuf| std::fs::read(file).ok();
        let mut same: Vec<_> =
            namesakes.filter(|own| read(sources.join(own)) == read(site.join(name))).collect();
        same.sort_by_key(|own| !own.ends_with(name));
        originals.extend(same.first().map(|own| (site.join(name), sources.join(own))));
    }
    Ok(originals)
}

/// A package whose installation compiled nothing may call `load()` when it is imported.
fn compile_on_import(
    builder: &Builder<'_>,
    built: &mut Built,
    findings: &mut Findings,
) -> Result<(), Stop> {
    let (workspace, Some(site)) = (builder.workspace, &built.site) else { return Ok(()) };
    let may_compile = |package: &&String| {
        let files = files::files_below(&site.join(package)).unwrap_or_default().into_iter();
        let files = files
            .map(|file| site.join(package).join(file))
            .chain([site.join(format!("{package}.py"))]);
        let mut texts = files.filter(|file| text(file).ends_with(".py")).flat_map(std::fs::read);
        texts.any(|text| kernel_matrix_scan::contains(&text, b"cpp_extension"))
    };
    for package in built.packages.iter().filter(may_compile) {
        let mut import = workspace.build_command(workspace.python())?;
        import.args(["-c", &format!("import {package}")]).current_dir(workspace.scratch());
        step::run(builder, &format!("import {package}"), &mut import, findings).inspect_err(
            |_| {
                findings.stopped_at.get_or_insert(Stage::Import);
            },
        )?;
    }
    built.binaries.extend(binaries::below(&workspace.jit()));
    Ok(())
}
