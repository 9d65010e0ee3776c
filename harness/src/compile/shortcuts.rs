//! Compiling less than a real build does, where that cannot turn a failure into a pass.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use anyhow::Result;
use fs_err as fs;
use kernel_matrix_trim::{Checkpoint, Source};
use lazy_regex::regex;

use super::{Driver, compiler::Compiler, invocation::Invocation, passes::Passes};
use crate::cache::Key;

const TRIMMED: &str = "trimmed-headers";
pub(super) const UNOPTIMISED: &str = "unoptimised-host-code";

/// What the preprocessed texts of one compile allow.
pub(super) struct Survey {
    /// The checkpoints of each text, with the names under which they are accepted.
    checkpoints: Vec<Vec<(Checkpoint, Key)>>,
    may_trim: bool,
    /// Whether the host's code has to be compiled with the build's own `-O`.
    pub(super) optimise: bool,
}

impl Survey {
    /// Stands for the bulk of the library's text, which compiles that start alike share.
    pub(super) fn bulk(&self) -> Option<&Key> {
        let first = self.checkpoints.first().filter(|_| self.may_trim)?;
        first.iter().find(|(at, _)| is_most(at, first)).map(|(_, key)| key)
    }
}

/// Whether so little of the library follows a checkpoint that it is not worth compiling whole.
fn is_most(at: &Checkpoint, all: &[(Checkpoint, Key)]) -> bool {
    all.last().is_some_and(|(last, _)| at.library_tokens * 20 >= last.library_tokens * 17)
}

impl Compiler<'_> {
    /// None if the command or its source rules out every shortcut.
    pub(super) fn survey(
        &self,
        invocation: &Invocation<'_>,
        passes: &Passes,
    ) -> Result<Option<Survey>> {
        // With these, code is emitted though nothing uses it, or is checked only by the linker.
        let emits = regex!(r"^-(x|fkeep-|flto|dlto|fno-(implicit|weak))|[ ,=]-(fkeep-|flto)");
        if invocation.driver == Driver::Hipcc || invocation.is_strict() || invocation.has(emits) {
            return Ok(None);
        }
        let mut options = invocation.compiler_argv();
        options.retain(|word| !invocation.is_source(word) && !word.starts_with("-I"));
        let compiler = self.identity(invocation, options)?;

        let optimise = self.links_others;
        let mut survey = Survey { checkpoints: Vec::new(), may_trim: true, optimise };
        for file in &passes.texts {
            let text = fs::read(file)?;
            let Some(source) = self.source(&text, invocation).filter(|s| !s.raises_warnings())
            else {
                return Ok(None);
            };
            survey.may_trim &= !source.subject_intrudes();
            survey.optimise |= source.depends_on_optimiser();
            // Each of nvcc's passes is another compiler.
            let pass = survey.checkpoints.len();
            let named = |at: Checkpoint| (at, Key::of("accepted", (&compiler, pass, at.digest)));
            survey.checkpoints.push(source.checkpoints().into_iter().map(named).collect());
        }
        Ok(Some(survey))
    }

    /// For each text, how far the compiler has accepted it before. None unless that is most of it.
    pub(super) fn known(&self, survey: &Survey) -> Option<Vec<Checkpoint>> {
        let furthest = |all: &Vec<(Checkpoint, Key)>| {
            let known = all.iter().rev().find(|(_, key)| self.cache.is_accepted(key));
            known.map(|(at, _)| *at).filter(|at| survey.may_trim && is_most(at, all))
        };
        survey.checkpoints.iter().map(furthest).collect()
    }

    /// Records that a source has just compiled whole.
    pub(super) fn accept(&self, survey: &Survey) {
        // The subject's specializations and overloads may be what made it compile.
        let all = survey.checkpoints.iter().flatten().filter(|_| survey.may_trim);
        all.for_each(|(_, key)| self.cache.accept(key));
    }

    /// Trims each text up to its checkpoint, and names the shortcuts that the compile will take.
    pub(super) fn trim(
        &self,
        invocation: &Invocation<'_>,
        passes: &Passes,
        survey: &Survey,
        known: &[Checkpoint],
    ) -> Result<Vec<String>> {
        for (file, end) in passes.texts.iter().zip(known) {
            if let Some(source) = self.source(&fs::read(file)?, invocation) {
                fs::write(file, source.trimmed(end))?;
            }
        }
        let unoptimised = !survey.optimise && invocation.has(regex!(r"(^|[ ,=])-O([^0]|$)"));
        Ok([TRIMMED]
            .into_iter()
            .chain(unoptimised.then_some(UNOPTIMISED))
            .map(String::from)
            .collect())
    }

    fn source<'t>(&self, text: &'t [u8], invocation: &Invocation<'_>) -> Option<Source<'t>> {
        let path = |name: &[u8]| invocation.step.cwd.join(Path::new(OsStr::from_bytes(name)));
        Source::read(text, &|name| self.origin(&path(name)))
    }
}
