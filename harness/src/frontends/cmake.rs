//! A project whose users run CMake themselves.

use super::{Built, Frontend, step};
use crate::{
    cell::Outcome,
    compile::{Builder, Scope},
};

pub(super) struct Cmake;

impl Frontend for Cmake {
    fn build(&self, builder: &Builder<'_>) -> Outcome<Built> {
        Outcome::of(|findings| {
            let (workspace, folder) = (builder.workspace, builder.workspace.build_tree());
            let mut configure = workspace.build_command("cmake")?;
            configure.env("CMAKE_GENERATOR", "Ninja").args(["-S", ".", "-B"]).arg(&folder);
            configure.args(&workspace.subject.config.build.options);
            step::run(builder, "cmake", &mut configure, findings)?;

            let mut build = workspace.build_command("cmake")?;
            build.arg("--build").arg(&folder);
            // A step may need a program that was left out, and the other sources do not.
            if *builder.options.scope != Scope::Whole && folder.join("build.ninja").exists() {
                build.args(["--", "-k", "0"]);
            }
            step::run(builder, "cmake --build", &mut build, findings)?;
            Ok(Built::linked(builder)?)
        })
    }
}
