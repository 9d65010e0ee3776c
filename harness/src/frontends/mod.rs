//! The ways in which a subject says how it is built.

mod database;
mod patterns;
mod recipe;
mod setup_py;
mod targets;

use std::path::Path;

pub(crate) use self::recipe::Recipe;
use crate::{
    cell::{Findings, Outcome, Workspace},
    compile::plan::{Plan, Step},
    subject::Build,
    sys::stop::Stop,
};

/// One kind of build. The session knows every kind only through this.
pub(crate) trait Frontend {
    /// The commands of the build, in the workspace's copy of the subject.
    fn plan(&self, workspace: &Workspace<'_>) -> Outcome<Plan>;

    /// Whether it can tell all that a build reads, so that a cell's result may be kept whole.
    fn has_known_inputs(&self) -> bool {
        false
    }

    /// Whether a program outside the toolchains stands for one of the cell's compilers.
    fn leads_to_compiler(&self, _: &Workspace<'_>, _program: &Path, _: &Step) -> bool {
        false
    }

    /// The verdict on a build that failed for `reason`, with these findings.
    fn explain(&self, reason: String, _: &mut Findings) -> Stop {
        Stop::Fail(reason)
    }
}

pub(crate) fn of(build: &Build) -> Box<dyn Frontend> {
    match build {
        Build::SetupPy => Box::new(setup_py::SetupPy),
        Build::Targets => Box::new(targets::Targets),
        Build::Database(database) => Box::new(database.clone()),
    }
}
