//! The result of one compile command, by the cheapest way that is sure to give it.
//!
//! 1. The cache knows the command, and none of the files that it read has changed.
//! 2. The cache knows its preprocessed text, from any cell or extension.
//! 3. The compiler has accepted the PyTorch headers in that text before, so they are trimmed.
//! 4. The command runs as it is. So does one that failed in 3, or that is not understood.

use std::{path::PathBuf, process::Command, time::Duration};

use anyhow::{Context, Result};
use lazy_regex::regex;

use super::{
    inputs::{Inputs, Tree},
    invocation::{self, Invocation},
    passes::Passes,
    plan::{Plan, Step},
    results::native,
    shortcuts,
};
use crate::{
    cache::{Cache, Files, Key, Portable},
    cell::{IntegrityGuard, Workspace},
    sys::{
        files,
        pool::{Pool, URGENT},
        process::Finished,
    },
};

/// Compiles the sources of one cell.
pub(super) struct Compiler<'a> {
    pub(super) cache: &'a Cache,
    pub(super) pool: &'a Pool,
    limit: Duration,
    pub(super) folder: PathBuf,
    pub(super) sources: PathBuf,
    pub(super) scratch: PathBuf,
    pub(super) parts: Vec<Part>,
    pub(super) portable: Portable,
    pub(super) tree: Tree,
    pub(super) guard: &'a IntegrityGuard,
    /// Whether a link may take files from outside the subject and the toolchains.
    pub(super) links_outside: bool,
    /// Whether it may take code that no step compiles, and whose needs are not known.
    pub(super) links_others: bool,
}

/// One toolchain of a cell.
#[derive(Clone)]
pub(crate) struct Part {
    pub(crate) label: String,
    pub(crate) root: PathBuf,
    pub(crate) fingerprint: String,
}

/// The build cache, with what tells this cell's results from others'.
#[derive(Clone, Copy)]
pub(crate) struct BuildCache<'a> {
    pub(crate) cache: &'a Cache,
    pub(crate) parts: &'a [Part],
}

/// How a step's result came about.
#[derive(Default)]
pub(super) struct CompileProvenance {
    pub(super) is_reused: bool,
    pub(super) shortcuts: Vec<String>,
    /// Whether it failed under a shortcut, and was then built exactly.
    pub(super) is_confirmed: bool,
    /// Whether it depends on nothing but the subject and the toolchains.
    pub(super) is_closed: bool,
}

impl CompileProvenance {
    pub(super) fn is_unoptimised(&self) -> bool {
        self.shortcuts.iter().any(|name| name == shortcuts::UNOPTIMISED)
    }

    /// A line for the log, unless the command simply ran.
    pub(super) fn remark(&self) -> String {
        let reused = self.is_reused.then_some("from the build cache");
        let confirmed = self.is_confirmed.then_some("run exactly, after it failed with shortcuts");
        let all =
            reused.into_iter().chain(confirmed).chain(self.shortcuts.iter().map(String::as_str));
        match all.collect::<Vec<_>>().join(", ") {
            none if none.is_empty() => none,
            some => format!("# {some}\n"),
        }
    }
}

impl<'a> Compiler<'a> {
    /// None if this cell has to be built without the cache.
    pub(super) fn new(
        workspace: &Workspace<'a>,
        BuildCache { cache, parts }: BuildCache<'a>,
        guard: &'a IntegrityGuard,
        plan: &Plan,
    ) -> Result<Option<Self>> {
        let mut compiler = Self {
            cache,
            pool: workspace.pool,
            limit: workspace.limit(),
            folder: workspace.folder.clone(),
            sources: workspace.sources(),
            scratch: workspace.scratch(),
            parts: parts.to_vec(),
            portable: workspace.portable(),
            tree: Tree::read(&workspace.folder)?,
            guard,
            links_outside: false,
            links_others: false,
        };
        compiler.links_outside = plan.steps().filter(|step| step.source.is_none()).any(|link| {
            let named =
                invocation::paths(link.command.argv().iter().map(String::as_str), &link.cwd);
            let has_script = regex!(r#"[ ,'"](@|-T|--script|-+specs|--options-file|-optf)"#)
                .is_match(link.command.line());
            has_script || named.iter().any(|path| compiler.is_outside(path))
        });
        compiler.links_others = compiler.links_outside || compiler.tree.has_objects();
        Ok((!compiler.tree.has_precompiled_header()).then_some(compiler))
    }
}

impl Compiler<'_> {
    pub(super) fn compile(
        &self,
        step: &Step,
        may_cut: bool,
    ) -> Result<(Finished, CompileProvenance)> {
        let uncached = || {
            Ok((produce(self.pool, step, rank(step), self.limit)?, CompileProvenance::default()))
        };
        let Some(invocation) = Invocation::parse(step) else { return uncached() };
        let is_native = native(&invocation).is_some();
        let source = step.source.as_deref().and_then(|file| files::file_sha256(file).ok());
        let toolchains: Vec<_> = self.parts.iter().map(|part| &part.fingerprint).collect();
        let command = self.portable.describe((&invocation.argv, &step.cwd, &step.env));
        let direct = (command, &toolchains, native(&invocation), source, invocation.kept.is_some());
        let direct = Key::of("command", (direct, &self.tree.digest));
        if let Some(((inputs, key), _)) = self.cache.get::<(Inputs, Key)>(&direct, &self.portable)
            && inputs.are_unchanged()
            && let Some((finished, provenance)) = self.reuse(&invocation, &key, may_cut)?
        {
            return Ok((finished, CompileProvenance { is_closed: !is_native, ..provenance }));
        }

        let passes = self.preprocess(&invocation)?;
        let texts = passes.as_ref().map_or(&[][..], |passes| &passes.texts);
        let Ok(inputs) = self.pool.install(|| self.inputs(&invocation, texts)) else {
            return uncached();
        };
        let key = match &passes {
            _ if inputs.embeds => return uncached(),
            Some(passes) => self.key(&invocation, passes, &inputs)?,
            None if inputs.is_open => return uncached(),
            None => Key::of("unread", (&direct, self.portable.describe(&inputs.digests))),
        };
        let _claim = self.cache.claim(&key)?;
        let (finished, provenance) = match self.reuse(&invocation, &key, may_cut)? {
            Some(reused) => self.guard.reject_if_changed().map(|()| reused)?,
            None => {
                let passes = passes.as_ref();
                let cut = passes.filter(|_| may_cut && inputs.has_library);
                let (finished, provenance) = self.build(&invocation, cut)?;
                // Without its text, only a failure is sure to have read nothing else.
                if passes.is_none() && finished.succeeded() {
                    return Ok((finished, provenance));
                } else if inputs.are_unchanged() {
                    self.store(&invocation, &key, &finished, &provenance);
                }
                (finished, provenance)
            }
        };
        if !inputs.is_open {
            self.cache.put(&direct, &self.portable, &(&inputs, key), &Files::new());
        }
        Ok((finished, CompileProvenance { is_closed: !inputs.is_open && !is_native, ..provenance }))
    }

    /// Takes the shortcuts that `passes` allow, and runs the command itself if they fail.
    fn build(
        &self,
        invocation: &Invocation<'_>,
        passes: Option<&Passes>,
    ) -> Result<(Finished, CompileProvenance)> {
        let (step, mut provenance) = (invocation.step, CompileProvenance::default());
        let survey = passes.map(|passes| self.pool.install(|| self.survey(invocation, passes)));
        let Some((passes, survey)) = passes.zip(survey.transpose()?.flatten()) else {
            return Ok((self.produce(step, rank(step))?, provenance));
        };
        // Of the sources that start alike, one is compiled whole while the others wait.
        let bulk = survey.bulk().filter(|_| self.known(&survey).is_none());
        let claim = bulk.map(|bulk| self.cache.claim(bulk)).transpose()?;
        let _claim = claim.filter(|claim| !claim.waited && self.known(&survey).is_none());

        if let Some(known) = self.known(&survey) {
            let shortcuts = self.pool.install(|| self.trim(invocation, passes, &survey, &known))?;
            let finished = self.finish(passes, survey.optimise, rank(step))?;
            if finished.succeeded() {
                return Ok((finished, CompileProvenance { shortcuts, ..provenance }));
            }
            provenance.is_confirmed = true;
        }
        let finished = self.produce(step, WHOLE_HEADERS * rank(step))?;
        if finished.succeeded() {
            self.accept(&survey);
        }
        Ok((finished, provenance))
    }

    pub(super) fn run(&self, step: &Step, rank: u64) -> Result<Finished> {
        self.pool.run(rank, &mut shell(step), self.limit)
    }

    /// An error if the folder or a toolchain has changed meanwhile, so that nothing is kept of it.
    pub(super) fn produce(&self, step: &Step, rank: u64) -> Result<Finished> {
        let finished = produce(self.pool, step, rank, self.limit)?;
        self.guard.reject_if_changed().map(|()| finished)
    }
}

/// How many times longer a source takes with all of PyTorch's headers.
const WHOLE_HEADERS: u64 = 5;

/// An estimate of a step's time. Others wait for a link.
pub(super) fn rank(step: &Step) -> u64 {
    let Some(source) = &step.source else { return URGENT };
    let passes = regex!(r"-gencode|--generate-code|-arch\b").find_iter(step.command.line()).count();
    let passes = if step.command.runs_gpu_compiler() { 3 + 2 * passes as u64 } else { 1 };
    passes * (100_000 + source.metadata().map_or(0, |file| file.len()))
}

/// Runs a step as it is.
pub(super) fn produce(pool: &Pool, step: &Step, rank: u64, limit: Duration) -> Result<Finished> {
    // Capture leaves an empty file, which must not pass for the step's output.
    files::remove(&step.output).context("cannot remove its old output")?;
    pool.run(rank, &mut shell(step), limit)
}

fn shell(step: &Step) -> Command {
    let mut command = Command::new("/bin/sh");
    command.arg("-c").arg(step.command.line()).current_dir(&step.cwd).env_clear();
    // Huge pages for `malloc` save a compiler a tenth of its time, and change nothing else.
    command.env("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1").envs(&step.env);
    command
}
