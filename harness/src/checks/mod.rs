//! What is asked of a build once it is made.

mod import;
pub(crate) mod numerics;

use std::{collections::HashMap, path::PathBuf};

use kernel_matrix_cells::Stage;

pub(crate) use self::{import::Import, numerics::Numerics};
use crate::{
    cell::{Outcome, Workspace},
    compile::plan::Plan,
};

/// A build that has succeeded.
pub(crate) struct Built<'a> {
    pub(crate) plan: &'a Plan,
    /// What each command printed, by the file that it wrote.
    pub(crate) printed: &'a HashMap<PathBuf, String>,
}

/// One stage after the build. The session knows every such stage only through this.
pub(crate) trait Check {
    fn stage(&self) -> Stage;

    /// Whether this build has anything for it to look at.
    fn applies(&self, workspace: &Workspace<'_>, built: &Built<'_>) -> bool;

    fn run(&self, workspace: &Workspace<'_>, built: &Built<'_>) -> Outcome<()>;
}
