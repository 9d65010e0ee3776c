//! One build of a feedstock, on its own cell or on one that `blame` tries.

use std::sync::Arc;

use kernel_matrix_cells::{
    Axis, Cell, Gcc, Version,
    feedstock::{Build, Feedstock, Output, Requirement},
    results::{Diagnostic, Severity},
};

use super::{patches::Trial, source::Sources};
use crate::{
    cell::{Findings, Outcome},
    frontends::Recipe,
    session::{Candidate, Prepared},
    store::Store,
    subject::Subject,
    sys::{files, stop::Stop},
    toolchain::{
        Library,
        conda_build::{CondaBuildEnv, choose_gcc},
    },
};

#[derive(Clone)]
pub(super) struct Variant {
    /// Its name, and what the command line adds to its build.
    pub(super) subject: Subject,
    pub(super) feedstock: Arc<Feedstock>,
    pub(super) sources: Arc<Sources>,
    pub(super) build: Build,
    /// Tells it from other builds on the same cell.
    pub(super) tag: Option<String>,
    /// Whether a command must name its output to mean it alone.
    pub(super) names_output: bool,
    pub(super) trial: Option<Trial>,
}

impl Candidate for Variant {
    fn subject(&self) -> &Subject {
        &self.subject
    }

    fn arguments(&self) -> Vec<String> {
        let mut argv = vec!["feedstock".to_owned()];
        argv.extend(self.subject.arguments.clone());
        argv.extend(["--variant".to_owned(), self.build.variants[0].name.clone()]);
        if self.names_output {
            argv.extend(["--output".to_owned(), self.build.output.name.clone()]);
        }
        argv
    }

    fn tags(&self) -> Vec<String> {
        let trial = self.trial.as_ref().map(|trial| files::short_digest(format!("{trial:?}")));
        self.tag.clone().into_iter().chain(trial).collect()
    }

    fn variants(&self, cell: &Cell) -> Vec<String> {
        if !self.is_own(cell) {
            return Vec::new();
        }
        self.build.variants.iter().map(|variant| variant.name.clone()).collect()
    }

    fn prepare(&self, store: &Store, cell: &Cell, _: &[Library]) -> Outcome<Prepared> {
        Outcome::of(|findings| self.provision(store, cell, findings))
    }
}

impl Variant {
    /// Whether `cell` is the one that its pins and the flags come to.
    fn is_own(&self, cell: &Cell) -> bool {
        let own = &self.build.cell;
        let gcc = if let Gcc::Named(_) = own.gcc { &cell.gcc } else { &own.gcc };
        *own == Cell { gcc: gcc.clone(), ..cell.clone() }
    }

    /// The subject with its patched sources, and the toolchain that builds it on `cell`.
    fn provision(
        &self,
        store: &Store,
        cell: &Cell,
        findings: &mut Findings,
    ) -> Result<Prepared, Stop> {
        // CI would run this very combination, so that nobody offers it is no excuse.
        let is_pinned = self.is_own(cell) && !self.build.overridden;
        let refuse = |reason: String, findings: &mut Findings| match is_pinned {
            true => fault(format!("the pins cannot be solved: {reason}"), None, findings),
            false => Stop::Unsupported(reason),
        };
        if let Some(obstacle) = &self.build.output.obstacle {
            return Err(Stop::Error(obstacle.clone()));
        }

        let sources_with = |gcc: &Version, findings: &mut Findings| {
            let at = Cell { gcc: Gcc::Named(gcc.clone()), ..cell.clone() };
            let output = self.feedstock.output_at(&self.build, &at.coordinates())?;
            let output = output.ok_or_else(|| Stop::Unsupported("the recipe skips it".into()))?;
            let notes =
                self.overruled(&output, &at).map_err(|reason| fault(reason, None, findings))?;
            let tree = self.sources.tree(store, &output.sources, self.trial.as_ref(), findings)?;
            Ok::<_, Stop>((output, tree.root, [notes, tree.notes].concat()))
        };
        // A fault of the recipe or its sources shows before nvcc is fetched, which settles gcc.
        sources_with(&cell.gcc.choose(&[]).map_err(Stop::Unsupported)?, findings)?;
        let gcc = choose_gcc(store, cell)?.map_err(|reason| refuse(reason, findings))?;
        let (mut output, root, notes) = sources_with(&gcc, findings)?;

        output
            .host
            .extend(self.subject.config.build.packages.iter().map(|p| Requirement::parse(p)));
        let (folder, requires) =
            (self.feedstock.recipe_folder().to_owned(), &self.subject.config.build.requires);
        let (conda, mut toolchain) =
            match CondaBuildEnv::provision(store, cell, gcc, output, folder, requires) {
                Err(Stop::Unsupported(reason)) if is_pinned => return Err(Stop::Error(reason)),
                other => other?,
            };
        toolchain.notes.extend(notes);
        let subject = Subject { root, ..self.subject.clone() };
        Ok(Prepared { subject, is_throwaway: true, toolchain, frontend: Box::new(Recipe(conda)) })
    }

    /// Notes on the requirements that `cell` overrides. One that the pins contradict is an error.
    fn overruled(&self, output: &Output, cell: &Cell) -> Result<Vec<String>, String> {
        let (mut notes, planned) = (Vec::new(), self.build.cell.coordinates());
        for (axis, version) in cell.coordinates() {
            let requirements = output.requirements(axis);
            let Some(unmet) = requirements.iter().find(|r| !r.accepts(&version)) else { continue };
            // The C and C++ compilers may be pinned apart, and one gcc serves as both.
            if planned.get(&axis) == Some(&version) && !self.build.overridden && axis != Axis::Gcc {
                let pin =
                    requirements.iter().find(|r| !r.version.is_empty() && r.accepts(&version));
                let pin = pin.map_or(format!("{axis} {version}"), |pin| format!("`{pin}`"));
                return Err(format!(
                    "the pins cannot be solved: the recipe asks for both {pin} and `{unmet}`"
                ));
            }
            notes.push(format!("the recipe asks for `{unmet}`, and {axis} {version} was used"));
        }
        Ok(notes)
    }
}

/// A fault of the feedstock's own files.
pub(super) fn fault(message: String, file: Option<String>, findings: &mut Findings) -> Stop {
    findings.diagnose(Diagnostic { file, ..Diagnostic::new(Severity::Error, &message) });
    Stop::Fail(message)
}
