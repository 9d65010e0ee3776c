//! What is asked of a build once it is made.

mod faults;
mod import;
pub(crate) mod numerics;
mod tests;

use kernel_matrix_cells::Stage;

pub use self::tests::Ended;
pub(crate) use self::{
    import::Import,
    numerics::Numerics,
    tests::{Tests, UserCommand},
};
use crate::{
    cell::{Outcome, Workspace},
    compile::Builder,
    frontends::Built,
};

/// One stage after the build. The session knows every such stage only through this.
pub(crate) trait Check {
    fn stage(&self) -> Stage;

    /// Whether this build has anything for it to look at.
    fn applies(&self, workspace: &Workspace<'_>, built: &Built) -> bool;

    fn run(&self, builder: &Builder<'_>, built: &Built) -> Outcome<()>;
}
