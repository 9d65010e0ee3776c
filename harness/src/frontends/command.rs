//! The user's own line for the shell, which runs make or calls a lazy `load()`.

use kernel_matrix_cells::Axis;

use super::{Built, Frontend, step};
use crate::{cell::Outcome, compile::Builder};

pub(super) struct Command(pub(super) String);

impl Frontend for Command {
    fn build(&self, builder: &Builder<'_>) -> Outcome<Built> {
        Outcome::of(|findings| {
            let workspace = builder.workspace;
            let mut environment = workspace.environment();
            // A `pip install` builds against the cell's PyTorch. pip reads the first one inverted.
            let mut defaults = vec![("PIP_NO_BUILD_ISOLATION", "0"), ("PIP_NO_DEPS", "1")];
            match workspace.toolchain.gpu.as_ref().map(|gpu| gpu.axis) {
                Some(Axis::Cuda) => defaults.push(("NVCC", "nvcc")),
                Some(_) => defaults.push(("HIPCC", "hipcc")),
                None => {}
            }
            for (name, value) in defaults {
                environment.entry(name.to_owned()).or_insert_with(|| value.to_owned());
            }
            let mut shell = workspace.build_command("/bin/sh")?;
            shell.envs(environment).args(["-c", &self.0]);
            step::run(builder, "the build command", &mut shell, findings)?;
            Ok(Built::linked(builder)?)
        })
    }
}
