//! Refuses a plan whose result would not be that of this cell and this subject.

use std::{env, path::Path};

use super::{
    COPY, Job, Stop,
    places::normalize,
    plan::{Plan, Step},
};

impl Job<'_> {
    pub(super) fn audit(&self, plan: &Plan) -> Result<(), Stop> {
        plan.steps().try_for_each(|step| {
            let words = step.words();
            self.check_compilers(step, &words)?;
            self.check_reach(step, &words)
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
        for program in programs {
            let path = step.env.get("PATH").map_or("", String::as_str);
            let found = match program.contains('/') {
                true => Some(step.cwd.join(program)),
                false => env::split_paths(path)
                    .map(|folder| folder.join(program))
                    .find(|file| file.exists()),
            };
            if !found.is_some_and(|file| {
                parts.iter().any(|(_, part)| normalize(&file).starts_with(part))
            }) {
                return Err(Stop::Error(format!(
                    "the build runs `{program}`, and not this cell's compiler"
                )));
            }
        }
        Ok(())
    }

    /// The copy lacks the neighbours of the subject's folder, so a build that uses one would fail.
    fn check_reach(&self, step: &Step, words: &[String]) -> Result<(), Stop> {
        let folders = words.iter().filter_map(|word| word.strip_prefix("-I")).map(Path::new);
        for path in
            folders.chain(step.source.as_deref()).map(|path| normalize(&step.cwd.join(path)))
        {
            let Ok(name) = path.strip_prefix(&self.folder) else { continue };
            let neighbour = self.shared.subject.root.join("..").join(name);
            if !path.exists() && !name.starts_with(COPY) && neighbour.exists() {
                return Err(Stop::Error(format!(
                    "the build uses ../{}, which is outside the subject; name the folder above, \
                     as in PARENT#subdirectory=FOLDER",
                    name.display()
                )));
            }
        }
        Ok(())
    }
}
