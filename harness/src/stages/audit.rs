//! Refuses a plan whose result would not be that of this cell and this subject.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use super::{
    Job, Stop,
    places::normalize,
    plan::{Plan, Step},
};
use crate::{process, toolchain::Prefixes};

impl Job<'_> {
    pub(super) fn audit(&mut self, plan: &Plan) -> Result<(), Stop> {
        plan.steps().try_for_each(|step| {
            self.check_compilers(step, &step.words())?;
            self.check_reach(step)
        })
    }

    /// A build that picks a compiler of the machine says nothing about the cell's.
    fn check_compilers(&self, step: &Step, words: &[String]) -> Result<(), Stop> {
        let mut programs =
            Vec::from_iter(words.iter().map(String::as_str).find(|w| !w.ends_with("ccache")));
        for (index, word) in words.iter().enumerate() {
            let (flag, value) =
                word.split_once('=').map_or((word.as_str(), None), |(f, v)| (f, Some(v)));
            if ["-ccbin", "--compiler-bindir"].contains(&flag) {
                programs.extend(value.or(words.get(index + 1).map(String::as_str)));
            }
        }
        let parts = self.toolchain.labels();
        for program in programs.into_iter().filter(|program| !program.is_empty()) {
            if !step.find(program).is_some_and(|file| {
                parts.iter().any(|(_, part)| normalize(&file).starts_with(part))
                    || self.is_recipes_compiler(&file, step)
            }) {
                return Err(Stop::Error(format!(
                    "the build runs `{program}`, and not this cell's compiler"
                )));
            }
        }
        Ok(())
    }

    /// Whether a program is the nvcc of a recipe's build prefix, or a link or wrapper that leads to
    /// the cell's gcc.
    fn is_recipes_compiler(&self, program: &Path, step: &Step) -> bool {
        if self.toolchain.packaged.is_none() || !normalize(program).starts_with(&self.folder) {
            return false;
        }
        let prefix = Prefixes::in_folder(&self.folder, &self.cell.python).build;
        let real = |path: &Path| path.canonicalize().ok();
        let runtime = |program: &Path| {
            let mut ask = Command::new(program);
            ask.arg("-print-libgcc-file-name").env_clear().envs(&step.env);
            real(process::run(&mut ask, self.limit()).ok()?.checked().ok()?.trim().as_ref())
        };
        let same = |a: Option<PathBuf>, b| a.is_some() && a == b;
        same(real(program), real(&prefix.join("bin/nvcc")))
            || same(runtime(program), runtime(self.toolchain.program("gcc").as_ref()))
    }
}
