//! One build of a feedstock, on its own cell or on one that `blame` tries.

use std::{path::Path, sync::Arc};

use kernel_matrix_cells::{
    Axis, Cell, Gcc, Version,
    feedstock::{Build, Feedstock, Output, Requirement},
};
use kernel_matrix_reports::{CellReport, Diagnostic, Severity};

use super::{patches::Trial, source::Sources};
use crate::{
    Store, Subject, files,
    stages::Stop,
    subject::imported_helpers,
    toolchain::{Toolchain, choose_gcc},
};

#[derive(Clone)]
pub(crate) struct Variant {
    pub(super) feedstock: Arc<Feedstock>,
    pub(super) sources: Arc<Sources>,
    pub(crate) build: Build,
    /// Tells it from other builds on the same cell.
    pub(super) tag: Option<String>,
    /// Whether a command must name its output to mean it alone.
    pub(super) names_output: bool,
    pub(super) trial: Option<Trial>,
}

impl Variant {
    pub(crate) fn root(&self) -> &Path {
        &self.feedstock.root
    }

    /// What a cell's name needs beyond its versions.
    pub(crate) fn tags(&self) -> impl Iterator<Item = String> {
        let trial = self.trial.as_ref().map(|trial| files::short_digest(format!("{trial:?}")));
        self.tag.clone().into_iter().chain(trial)
    }

    /// The flags that select it.
    pub(crate) fn arguments(&self) -> Vec<String> {
        let mut words = vec!["--variant".to_owned(), self.build.variants[0].name.clone()];
        if self.names_output {
            words.extend(["--output".to_owned(), self.build.output.name.clone()]);
        }
        words
    }

    /// Whether `cell` is the one that its pins and the flags come to.
    fn is_own(&self, cell: &Cell) -> bool {
        let own = &self.build.cell;
        let gcc = if let Gcc::Named(_) = own.gcc { &cell.gcc } else { &own.gcc };
        *own == Cell { gcc: gcc.clone(), ..cell.clone() }
    }

    /// The subject with its patched sources, and the toolchain that builds it on `cell`.
    pub(crate) fn prepare(
        &self,
        store: &Store,
        subject: &Subject,
        cell: &Cell,
        report: &mut CellReport,
    ) -> Result<(Subject, Toolchain), Stop> {
        if self.is_own(cell) {
            report.variants =
                self.build.variants.iter().map(|variant| variant.name.clone()).collect();
        }
        // CI would run this very combination, so that nobody offers it is no excuse.
        let is_pinned = self.is_own(cell) && !self.build.overridden;
        let refuse = |reason: String, report: &mut CellReport| match is_pinned {
            true => fault(format!("the pins cannot be solved: {reason}"), None, report),
            false => Stop::Unsupported(reason),
        };
        if let Some(obstacle) = &self.build.output.obstacle {
            return Err(Stop::Error(obstacle.clone()));
        }

        let sources_with = |gcc: &Version, report: &mut CellReport| {
            let at = Cell { gcc: Gcc::Named(gcc.clone()), ..cell.clone() };
            let output = self.feedstock.output_at(&self.build, &at.coordinates())?;
            let output = output.ok_or_else(|| Stop::Unsupported("the recipe skips it".into()))?;
            let notes =
                self.overruled(&output, &at).map_err(|reason| fault(reason, None, report))?;
            let tree = self.sources.tree(store, &output.sources, self.trial.as_ref(), report)?;
            Ok::<_, Stop>((output, tree.root, [notes, tree.notes].concat()))
        };
        // A fault of the recipe or its sources shows before nvcc is fetched, which settles gcc.
        sources_with(&cell.gcc.choose(&[]).map_err(Stop::Unsupported)?, report)?;
        let gcc = choose_gcc(store, cell)?.map_err(|reason| refuse(reason, report))?;
        let (mut output, root, notes) = sources_with(&gcc, report)?;

        // PyTorch depends on numpy, so a setup.py may import it without `host` saying so.
        if cell.torch.is_some() && imported_helpers(&root).iter().any(|name| name == "numpy") {
            output.host.push(Requirement::parse("numpy"));
        }
        let (folder, requires) =
            (self.feedstock.recipe_folder().to_owned(), &subject.config.build.requires);
        let mut toolchain = match Toolchain::for_recipe(store, cell, gcc, output, folder, requires)
        {
            Err(Stop::Unsupported(reason)) if is_pinned => return Err(Stop::Error(reason)),
            other => other?,
        };
        toolchain.notes.extend(notes);
        Ok((Subject { root, ..subject.clone() }, toolchain))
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
pub(super) fn fault(message: String, file: Option<String>, report: &mut CellReport) -> Stop {
    report.diagnostics.push(Diagnostic { file, ..Diagnostic::new(Severity::Error, &message) });
    Stop::Fail(message)
}
