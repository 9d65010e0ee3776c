//! The scripts that lead to one output, each with its environments and its run exports.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::Result;
use kernel_matrix_cells::feedstock::{Output, Requirement};

use super::solver::{Solved, Solver, Unsolvable, name_in, specs};
use crate::store::{LocalPackage, Store};

/// One script of a recipe.
#[derive(Clone)]
pub(crate) struct Step {
    pub(crate) output: Output,
    /// The folder of its patched sources, unless it goes on in the work folder of the step before.
    pub(crate) source: Option<PathBuf>,
    /// The number of the step whose new files it starts from.
    pub(crate) inherits: Option<usize>,
    /// Whether it makes a package, and not only files for later steps.
    pub(crate) is_package: bool,
    pub(crate) build: Solved,
    pub(crate) host: Solved,
    /// What its package depends on.
    pub(crate) run: Vec<String>,
    /// The names among those that `host` has exported.
    pub(crate) from_host: BTreeSet<String>,
}

impl Step {
    pub(crate) fn depends_on(&self, package: &str) -> bool {
        self.run.iter().any(|spec| name_in(spec) == package)
    }
}

/// Solves the steps in order, and tells `solver` of each package that they make.
pub(super) fn plan(
    store: &Store,
    solver: &mut Solver,
    last: &Output,
) -> Result<Result<Vec<Step>, Unsolvable>> {
    let mut order: Vec<(&Output, bool, Option<usize>)> = Vec::new();
    for output in last.siblings.iter().chain([last]) {
        let Some(parent) = output.inherits.as_deref() else {
            order.push((output, true, None));
            continue;
        };
        // The work folder is the parent's only until a step with sources of its own has run.
        let at_work = order.last().and_then(|(.., inherits)| *inherits);
        let number = at_work.filter(|number| order[*number].0 == parent).unwrap_or_else(|| {
            order.push((parent, false, None));
            order.len() - 1
        });
        order.push((output, true, Some(number)));
    }

    let mut steps = Vec::new();
    for (output, is_package, inherits) in order {
        let step = match solve(store, solver, output, &steps, inherits)? {
            Ok(step) => Step { is_package, ..step },
            Err(unsolvable) => return Ok(Err(unsolvable)),
        };
        if is_package {
            solver.local.push(LocalPackage {
                name: output.name.clone(),
                version: output.version.clone(),
                build: output.packaging.build_string.clone(),
                depends: step.run.clone(),
            });
        }
        steps.push(step);
    }
    Ok(Ok(steps))
}

fn solve(
    store: &Store,
    solver: &Solver,
    output: &Output,
    earlier: &[Step],
    inherits: Option<usize>,
) -> Result<Result<Step, Unsolvable>> {
    let build = match solver.solve(store, "build", specs(&output.build))? {
        Ok(build) => build,
        Err(unsolvable) => return Ok(Err(unsolvable)),
    };
    let strong = exports(output, &output.build, &build, earlier, Export::Strong);
    let host = match solver.solve(store, "host", [specs(&output.host), strong.clone()].concat())? {
        Ok(host) => host,
        Err(unsolvable) => return Ok(Err(unsolvable)),
    };

    let packaging = &output.packaging;
    let mut run = BTreeSet::from_iter(specs(&packaging.run));
    let kind = if packaging.is_noarch { Export::Noarch } else { Export::Weak };
    let exported = exports(output, &output.host, &host, earlier, kind);
    let from_host = exported.iter().map(|spec| name_in(spec)).collect();
    run.extend(exported);
    if !packaging.is_noarch {
        run.extend(strong);
        // rattler-build hands on what a staging output's requirements export.
        let parent = inherits.filter(|_| !packaging.is_conda_build).map(|number| &earlier[number]);
        let handed_on = parent.iter().flat_map(|parent| parent.run.clone());
        run.extend(handed_on.filter(|spec| !packaging.ignored_exports.contains(&name_in(spec))));
    }
    let compatible = packaging.compatible.iter().filter_map(|name| host.package(name));
    run.extend(compatible.map(|package| format!("{} >={}", package.pin.name, package.pin.version)));

    let (output, run) = (output.clone(), run.into_iter().collect());
    Ok(Ok(Step { output, source: None, inherits, is_package: true, build, host, run, from_host }))
}

#[derive(Clone, Copy, PartialEq)]
enum Export {
    /// From `build`.
    Strong,
    /// From `host`, which gives its strong ones too.
    Weak,
    /// From the `host` of a noarch package.
    Noarch,
}

/// What the packages that `listed` names export to `output`.
fn exports(
    output: &Output,
    listed: &[Requirement],
    solved: &Solved,
    earlier: &[Step],
    kind: Export,
) -> Vec<String> {
    let (packaging, mut found) = (&output.packaging, Vec::new());
    for Requirement { name, .. } in listed {
        let sibling = earlier.iter().find(|step| step.is_package && step.output.name == *name);
        if packaging.ignored_exporters.contains(name) {
            continue;
        } else if let Some(package) = solved.package(name) {
            let all = package.run_exports();
            found.extend(match kind {
                Export::Strong => all.strong,
                Export::Weak => [all.weak, all.strong].concat(),
                Export::Noarch => all.noarch,
            });
        } else if let (Some(sibling), Export::Weak) = (sibling, kind) {
            found.extend(specs(&sibling.output.packaging.run_exports));
        } else if kind == Export::Weak {
            found.extend(super::pytorch::exports_of_wheel(name));
        }
    }
    found.retain(|spec| !packaging.ignored_exports.contains(&name_in(spec)));
    found
}
