//! The build of a recipe: its own scripts run in real prefixes, and then come the checks that
//! conda's tools make of a package.

mod faults;
mod licence;
mod linking;
mod package;
mod post_process;
mod prefix;
mod relocation;
mod script;
mod test_prefix;

use std::path::{Path, PathBuf};

use anyhow::Result;

pub(crate) use self::{package::Package, test_prefix::TestPrefix};
use self::{package::Staged, prefix::Prefix, script::Script};
use super::{Built, Frontend, binaries, pip, step};
use crate::{
    cell::{Findings, Outcome, PrefixPath, Workspace},
    compile::{Builder, Scope},
    subject::{Subject, copy_tree},
    sys::{
        failure_classifier,
        files::{self, text},
        stop::Stop,
    },
    toolchain::conda_build::{CondaBuildEnv, Step},
};

pub(crate) struct Recipe(pub(crate) CondaBuildEnv);

impl Frontend for Recipe {
    fn build(&self, builder: &Builder<'_>) -> Outcome<Built> {
        Outcome::of(|findings| build(builder, &self.0, findings))
    }

    fn has_tests(&self) -> bool {
        !self.0.last().output.packaging.tests.is_empty()
    }

    fn explain(&self, reason: String, findings: &mut Findings) -> Stop {
        faults::with_missing_files(&self.0, reason, findings)
    }
}

fn build(
    builder: &Builder<'_>,
    conda: &CondaBuildEnv,
    findings: &mut Findings,
) -> Result<Built, Stop> {
    let workspace = builder.workspace;
    if text(&workspace.folder).contains(char::is_whitespace) {
        return Err(Stop::Error(
            "conda's compiler flags cannot name a folder with a space; move the cache with \
             KERNEL_MATRIX_HOME"
                .to_owned(),
        ));
    }
    if let Some((name, list)) = workspace.named_architectures() {
        findings.partial(format!(
            "--arch set {name} to {list}, so the recipe's own list was not checked"
        ));
    }
    let (cache, out) = (workspace.store.home.root(), Some(workspace.out));
    copy_tree(&conda.recipe_folder, &script::recipe_copy(workspace), cache, out)?;

    let (mut staged, last) = (Vec::new(), conda.last());
    for step in &conda.steps[..conda.steps.len() - 1] {
        staged.push(run_step(builder, conda, step, &staged, findings)?.0);
    }
    let (made, host) = run_step(builder, conda, last, &staged, findings)?;
    let mut built = installed(builder, &made, &host, findings)?;
    let script =
        Script { workspace, conda, output: &last.output, host: &host, build: None, is_test: true };
    built.environment = script.environment();
    let loaded = last.host.stand_ins(workspace.store, workspace.toolchain)?;
    built.environment.extend(loaded.map(|folder| ("LD_LIBRARY_PATH".to_owned(), text(&folder))));
    if last.host.has_pytorch() {
        built.may_lack = Some(failure_classifier::is_unbundled_symbol);
    }
    staged.push(made);
    Ok(Built { package: Some(Package { conda: conda.clone(), staged }), ..built })
}

/// Runs one script, and packages what it has added to `$PREFIX`.
fn run_step(
    builder: &Builder<'_>,
    conda: &CondaBuildEnv,
    step: &Step,
    earlier: &[Staged],
    findings: &mut Findings,
) -> Result<(Staged, Prefix), Stop> {
    let workspace = builder.workspace;
    // The session has copied the first step's sources.
    if let Some(root) = step.source.clone().filter(|_| !earlier.is_empty()) {
        let linked = workspace.folder.join(Workspace::LINKED);
        files::remove(&workspace.sources())?;
        files::remove(&linked)?;
        let subject = Subject { root, ..workspace.subject.clone() };
        subject.copy_to(&workspace.sources(), &linked, workspace.out)?;
    }
    // rattler-build gives each output folders of its own. An inherited build tree names the first.
    let is_apart = !earlier.is_empty()
        && earlier.len() == conda.steps.len() - 1
        && step.inherits.is_none()
        && !step.output.packaging.is_conda_build;
    let (build, host) = match is_apart {
        true => (PrefixPath::OtherBuild, PrefixPath::OtherHost),
        false => (PrefixPath::Build, PrefixPath::Host),
    };
    files::remove_each(&workspace.folder, &PrefixPath::FOLDERS)?;
    let build = Prefix::make(workspace, build, &step.build, earlier)?;
    let host = Prefix::make(workspace, host, &step.host, earlier)?;
    let mut before = host.files();
    if let Some(inherited) = step.inherits.map(|number| &earlier[number]) {
        inherited.install(workspace, &host.root, None)?;
        if step.output.packaging.omits_inherited {
            before.extend(inherited.files.clone());
        }
    }

    let packaging = &step.output.packaging;
    workspace.sandbox().within(|| package::release_included(&mut before, &host.root, packaging))?;

    let script = Script {
        workspace,
        conda,
        output: &step.output,
        host: &host,
        build: Some(&build),
        is_test: false,
    };
    let mut command = script.command(&step.output.script, &workspace.sources())?;
    let what = match conda.steps.len() {
        1 => "the build script".to_owned(),
        _ => format!("the script of {}", step.output.name),
    };
    step::run(builder, &what, &mut command, findings).map_err(|stop| {
        let stop = faults::of_script(builder, stop, findings);
        if let (Stop::Fail(_), None) = (&stop, findings.stopped_at)
            && let Some(line) = script.failed_line(&step.output.script)
        {
            findings.diagnose(line);
        }
        stop
    })?;

    let mut added = Vec::from_iter(host.files().difference(&before).cloned());
    // Where empty objects stand for some sources, nothing can be said of the package.
    let is_checked = step.is_package && *builder.options.scope == Scope::Whole;
    added = package::chosen(added, packaging)?;
    added.extend(workspace.sandbox().within(|| package::entry_points(step, &host.root))?);
    added.sort();
    added.dedup();
    if is_checked {
        licence::check(&script, findings)?;
        workspace.sandbox().within(|| post_process::run(&script, &added))?;
        linking::relink(workspace, &host, &added, &packaging.run_paths)?;
        linking::check(workspace, step, (&build, &host), &added, findings)?;
    }
    Ok((Staged::keep(workspace, step, earlier.len(), &host.root, added)?, host))
}

/// What the import stage is to load.
fn installed(
    builder: &Builder<'_>,
    made: &Staged,
    host: &Prefix,
    findings: &mut Findings,
) -> Result<Built> {
    let files: Vec<PathBuf> = made.files.iter().map(|name| host.root.join(name)).collect();
    let mut built = Built::new(builder.workspace, Vec::new());
    if let Some(site) = &host.site {
        built = Built { python: host.python(), ..pip::installed(builder.workspace, site)? };
        let is_new = |at: &Path| files.iter().any(|file| file.starts_with(at));
        built
            .packages
            .retain(|name| is_new(&site.join(name)) || is_new(&site.join(format!("{name}.py"))));
    }
    let is_binary = |file: &PathBuf| !file.is_symlink() && binaries::is_loadable(file);
    built.binaries = files.into_iter().filter(is_binary).collect();
    if !built.binaries.is_empty() {
        return Ok(built);
    }

    built.binaries = binaries::linked(builder, &[]);
    if built.binaries.is_empty() {
        built.no_links = Some("the script left no shared library or program, so none was loaded");
    } else if made.is_selection {
        built.binaries.clear();
        built.no_links = Some("the package has no shared library or program, so none was loaded");
    } else {
        built.has_free_names = true;
        findings
            .partial("the script installed nothing that it linked, so that was loaded in place");
    }
    Ok(built)
}
