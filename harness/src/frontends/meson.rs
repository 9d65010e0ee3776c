//! A project whose users run Meson themselves.

use super::{Built, Frontend, step};
use crate::{
    cell::Outcome,
    compile::{Builder, Scope},
};

pub(super) struct Meson;

impl Frontend for Meson {
    fn build(&self, builder: &Builder<'_>) -> Outcome<Built> {
        Outcome::of(|findings| {
            let (workspace, folder) = (builder.workspace, builder.workspace.build_tree());
            // Meson builds modules for the Python that runs it.
            let mut setup = workspace.build_command(workspace.python())?;
            setup.args(["-m", "mesonbuild.mesonmain", "setup"]).arg(&folder);
            setup.args(&workspace.subject.config.build.options);
            step::run(builder, "meson setup", &mut setup, findings)?;

            let mut ninja = workspace.build_command("ninja")?;
            ninja.arg("-C").arg(&folder).arg(format!("-j{}", workspace.requests_at_once()));
            // A step may need a program that was left out, and the other sources do not.
            if *builder.options.scope != Scope::Whole {
                ninja.args(["-k", "0"]);
            }
            step::run(builder, "ninja", &mut ninja, findings)?;
            Ok(Built::linked(builder)?)
        })
    }
}
