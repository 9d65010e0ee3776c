//! Runs the programs of one cell's build, and each compiler command that they start.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    process::Command,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
};

use anyhow::{Result, anyhow, ensure};
use kernel_matrix_cells::Stage;
use lazy_regex::regex;

use super::{
    BuildCache, CompilerCommand, Record, Scope, amdgpu,
    cached::CachedCompile,
    command::Action,
    execute::{self, Executor, Streams},
    foreign,
    inputs::reaches_outside,
    judge::Judge,
    linked_runtime, probes,
    record::{self, CompileProvenance},
    scope, server,
    shim::{self, Reply, Request},
};
use crate::{
    cell::{Findings, IntegrityGuard, Workspace, build_systems, python},
    sys::{
        events::Event,
        files,
        panics::contain,
        pool::{URGENT, parallel_map},
        process::{self, Exit, Finished, shell_line},
        stop::Stop,
    },
};

/// What a run asks of each of a cell's commands.
#[derive(Clone, Copy)]
pub(crate) struct BuildOptions<'a> {
    /// None in an exact run.
    pub(crate) cache: Option<BuildCache<'a>>,
    pub(crate) scope: &'a Scope,
    pub(crate) arch_ends: bool,
    /// Sources to compile before the others, which are left alone if one of these fails.
    pub(crate) suspects: &'a [String],
    /// Adds to a command the flags with which it keeps what a later check needs.
    pub(crate) instrument: &'a (dyn Fn(&mut CompilerCommand) -> Result<()> + Sync),
    /// Completes what it has kept, once it has succeeded.
    pub(crate) annotate: &'a (dyn Fn(&CompilerCommand) -> Result<()> + Sync),
}

pub(crate) struct Builder<'a> {
    pub(crate) workspace: &'a Workspace<'a>,
    pub(crate) options: BuildOptions<'a>,
    guard: &'a IntegrityGuard,
    state: Mutex<State>,
    requests: AtomicUsize,
    /// How many commands have been asked for and not answered.
    pending: AtomicUsize,
    /// Set once the commands that are still pending are of no use.
    is_abandoned: AtomicBool,
}

#[derive(Default)]
struct State {
    records: Vec<Record>,
    /// How many of those have been judged.
    judged: usize,
    /// Whether a command that the harness did not run may have read something from outside.
    reads_outside: bool,
    left_out_architectures: BTreeSet<String>,
}

impl<'a> Builder<'a> {
    /// Puts the shims and a Python environment into the cell's folder.
    pub(crate) fn new(
        workspace: &'a Workspace<'a>,
        guard: &'a IntegrityGuard,
        options: BuildOptions<'a>,
    ) -> Result<Self> {
        let toolchain = workspace.toolchain;
        for (name, real) in [("gcc", "gcc"), ("cc", "gcc"), ("g++", "g++"), ("c++", "g++")] {
            let real = PathBuf::from(toolchain.program(real));
            shim::install(&workspace.shims().join(name), &real, &workspace.folder)?;
        }
        // A build finds nvcc or hipcc in the toolkit's folder, so that is mirrored by links.
        if let (Some(gpu), Some(mirror)) = (&toolchain.gpu, workspace.toolkit()) {
            for (name, path) in files::entries(&gpu.root).iter().filter(|(name, _)| name != "bin") {
                files::symlink(path, &mirror.join(name))?;
            }
            for (name, path) in files::entries(&gpu.root.join("bin")) {
                match name.as_str() {
                    "nvcc" | "hipcc" => {
                        shim::install(&mirror.join("bin").join(name), &path, &workspace.folder)?
                    }
                    _ => files::symlink(path, &mirror.join("bin").join(name))?,
                }
            }
        }
        python::create_environment(workspace)?;
        build_systems::write_settings(workspace)?;
        let (state, requests, pending, is_abandoned) = Default::default();
        Ok(Self { workspace, options, guard, state, requests, pending, is_abandoned })
    }

    /// Runs a program of the build, which the log calls `what`, and answers its shims.
    ///
    /// It stops the cell if the program failed because a compile or a link did, or if one of those
    /// could not be checked. Any other failure is for the caller to explain.
    pub(crate) fn run(
        &self,
        what: &str,
        command: &mut Command,
        findings: &mut Findings,
    ) -> Result<Finished, Stop> {
        let workspace = self.workspace;
        let finished = self.serve_shims(|| {
            workspace.pool.run_outside_slots(command, workspace.limit(), &|| self.is_compiling())
        });
        let watched = python::take_observations(workspace, findings);
        let output = finished.as_ref().map_or("", |finished| &finished.output);
        findings.write_log(&format!("$ {what}"), output);
        let records = self.unjudged(findings);
        let mut judge = Judge::new(workspace, findings);
        let verdict = match &finished {
            Ok(finished) => judge.program(&records, finished),
            Err(_) => {
                judge.program(&records, &Finished { exit: Exit::Code(1), output: String::new() })
            }
        };
        let finished = finished.map_err(|error| error.context(format!("{what} did not finish")));
        verdict?;
        let finished = finished?;
        watched?.check(workspace, what, &finished, findings)?;
        Ok(finished)
    }

    /// Answers the shims while `work` runs tests. A test may expect its compile to fail, so only a
    /// command that could not be checked stops the cell.
    pub(crate) fn serve_tests(
        &self,
        findings: &mut Findings,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<(), Stop> {
        let workspace = self.workspace;
        let done = self.serve_shims(work);
        let watched = python::take_observations(workspace, findings)?;
        let ended = Finished { exit: Exit::Code(0), output: String::new() };
        // What would make a build's verdict unsound only keeps that of tests from being reused.
        let is_sound = watched.check(workspace, "a test", &ended, findings).is_ok();
        findings.external.is_incomplete |= !is_sound;
        let records = self.unjudged(findings);
        Judge::new(workspace, findings).tests(&records)?;
        Ok(done?)
    }

    /// Whether a shim is waiting for its answer.
    pub(crate) fn is_compiling(&self) -> bool {
        self.pending.load(SeqCst) > 0
    }

    /// Runs the user's own command on the terminal, and answers its shims. Nothing is judged.
    pub(crate) fn run_in_foreground(
        &self,
        command: &mut Command,
        meanwhile: &mut dyn FnMut(),
    ) -> Result<Exit> {
        self.serve_shims(|| process::run_in_foreground(command, meanwhile))
    }

    /// Answers the shims while `work` runs, and then abandons the commands that are still pending.
    fn serve_shims<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.is_abandoned.store(false, SeqCst);
        server::serve(&self.workspace.folder, &|request| self.answer(request), || {
            let done = work();
            self.is_abandoned.store(true, SeqCst);
            done
        })
    }

    /// Runs commands side by side. Each of them has to succeed.
    pub(crate) fn run_commands(
        &self,
        commands: &[CompilerCommand],
        findings: &mut Findings,
    ) -> Result<(), Stop> {
        self.is_abandoned.store(false, SeqCst);
        // Some wait for another's result, so there are more threads than slots.
        let threads = 4 * self.workspace.pool.size;
        parallel_map(
            commands,
            threads,
            |command| self.rank(command),
            |command| self.execute(command.clone(), false),
        );
        let records = self.unjudged(findings);
        Judge::new(self.workspace, findings).commands(&records)
    }

    /// Links the build's objects for a check. Each link has to succeed, and keeps the runtime that
    /// it names, where one of the build's own may get the emulated GPU's.
    pub(crate) fn run_links<'c>(
        &self,
        commands: impl IntoIterator<Item = &'c CompilerCommand>,
        findings: &mut Findings,
    ) -> Result<(), Stop> {
        let link = |command: &mut CompilerCommand| {
            let provenance = CompileProvenance { is_closed: true, ..CompileProvenance::default() };
            Ok((self.own_executor().run(command)?, provenance))
        };
        for command in commands {
            self.record(command.clone(), false, link).map_err(Stop::Error)?;
        }
        let records = self.unjudged(findings);
        Judge::new(self.workspace, findings).commands(&records)
    }

    /// Runs a command of the harness's own, whose failure says nothing about the subject.
    pub(crate) fn run_helper(
        &self,
        command: &CompilerCommand,
        findings: &mut Findings,
    ) -> Result<()> {
        let executor = self.own_executor();
        let (_, finished) = executor.run(command)?;
        findings.write_log(&format!("$ {}", shell_line(&command.argv)), &finished.output);
        finished.checked().map(drop)
    }

    /// Runs a compile that is no part of the build, to see what a change to its flags does.
    pub(super) fn run_aside(&self, command: &CompilerCommand) -> Result<Finished> {
        let executor = self.own_executor();
        match self.options.cache.and_then(|cache| CachedCompile::new(cache, executor, command)) {
            Some(cached) => Ok(cached.run(self.guard)?.0.1),
            None => Ok(executor.run(command)?.1),
        }
    }

    /// Every compile and link so far but the probes, by the names of their sources.
    pub(crate) fn records(&self) -> Vec<Record> {
        let mut records = self.state().records.clone();
        records.retain(|record| !record.is_probe);
        records.sort_by_cached_key(|record| {
            (record.command.links(), record.unit(&self.workspace.paths))
        });
        records
    }

    /// The architectures that `--arch-ends` has left out.
    pub(crate) fn left_out_architectures(&self) -> BTreeSet<String> {
        self.state().left_out_architectures.clone()
    }

    fn unjudged(&self, findings: &mut Findings) -> Vec<Record> {
        let mut state = self.state();
        findings.external.is_incomplete |= state.reads_outside;
        let first = state.judged;
        state.judged = state.records.len();
        state.records[first..].to_vec()
    }

    fn answer(&self, Request { argv, cwd, env, is_text }: Request) -> Reply {
        let mut command = CompilerCommand::parse(argv, cwd.into(), env);
        if is_text && matches!(command.action, Action::Filter | Action::Query) {
            self.state().reads_outside |= command.action == Action::Filter;
            command.resolve_native(&self.workspace.cell.architectures());
            return Reply::Exec(command.argv);
        }
        self.pending.fetch_add(1, SeqCst);
        python::note_hipified(self.workspace);
        let result = if is_text {
            let is_probe = record::is_probe(&command, self.workspace);
            self.execute(command, is_probe)
        } else {
            let refuse = |_: &mut _| Err(anyhow!("it names a file that is not UTF-8; rename it"));
            self.record(command, false, refuse)
        };
        self.pending.fetch_sub(1, SeqCst);
        match result {
            Ok((stdout, Finished { exit, output })) => {
                Reply::Done { code: exit.shell_code(), stdout, stderr: output }
            }
            Err(why) => Reply::Done {
                code: 1,
                stdout: Vec::new(),
                stderr: format!("kernel-matrix: {why}\n"),
            },
        }
    }

    fn execute(&self, command: CompilerCommand, is_probe: bool) -> Result<Streams, String> {
        self.record(command, is_probe, |command| {
            let workspace = self.workspace;
            command.resolve_native(&workspace.cell.architectures());
            foreign::reject_foreign_tools(workspace, command)?;
            let executor = Executor {
                workspace,
                rank: self.rank(command),
                is_abandoned: &|| self.is_abandoned.load(SeqCst),
            };
            if is_probe {
                let streams = probes::run(executor.urgent(), command)?;
                return Ok((streams, CompileProvenance::default()));
            }
            if self.options.arch_ends {
                let left_out = command.keep_arch_ends();
                self.state().left_out_architectures.extend(left_out);
            }
            if !self.options.scope.includes(command, workspace) {
                let skipped =
                    CompileProvenance { is_skipped: true, ..CompileProvenance::default() };
                return Ok((
                    executor.urgent().run(&scope::placeholder(command, workspace))?,
                    skipped,
                ));
            }
            let stage = if command.source().is_some() { Stage::Compile } else { Stage::Link };
            (workspace.store.observer)(Event::Entered { cell: &workspace.id, stage });
            (self.options.instrument)(command)?;
            let cached =
                self.options.cache.and_then(|cache| CachedCompile::new(cache, executor, command));
            let (streams, provenance) = if let Some(cached) = cached {
                cached.run(self.guard)?
            } else {
                let is_closed = command.sources.is_empty()
                    && !reaches_outside(workspace, command)
                    && !command.matches(regex!(r"(^|,)(@|-T|--script|-+specs)"));
                let provenance = CompileProvenance { is_closed, ..CompileProvenance::default() };
                (linked_runtime::run(executor, command)?, provenance)
            };
            if streams.1.succeeded() {
                amdgpu::lower(executor, self.options.cache, command)?;
                (self.options.annotate)(command)?;
            }
            Ok((streams, provenance))
        })
    }

    /// Keeps what comes of a command, which `run` may change first.
    fn record(
        &self,
        mut command: CompilerCommand,
        is_probe: bool,
        run: impl FnOnce(&mut CompilerCommand) -> Result<(Streams, CompileProvenance)>,
    ) -> Result<Streams, String> {
        let started = self.requests.fetch_add(1, SeqCst) + 1;
        let (mut provenance, mut object) = (CompileProvenance::default(), None);
        let result = contain(|| {
            let streams;
            (streams, provenance) = run(&mut command)?;
            // A probe may only ask for the compiler's folders, with the flags of a compile.
            if !is_probe
                && streams.1.succeeded()
                && command.makes_object()
                && let Some(output) = command.output()
            {
                ensure!(output.metadata().is_ok_and(|file| file.len() > 0), "it wrote nothing");
                object = self.keep_object(&output, started)?;
            }
            Ok(streams)
        });
        let result = result.and_then(|result| result).map_err(|error| format!("{error:#}"));
        if result.is_err() && self.is_abandoned.load(SeqCst) {
            return result;
        }
        let printed = |(stdout, finished): &Streams| Finished {
            exit: finished.exit,
            output: finished.output.clone() + &String::from_utf8_lossy(stdout),
        };
        let record = Record {
            result: result.as_ref().map(printed).map_err(String::clone),
            ended: self.requests.load(SeqCst),
            command,
            provenance,
            is_probe,
            object,
            started,
        };
        if !record.succeeded() && self.is_suspect(&record.command) {
            self.is_abandoned.store(true, SeqCst);
        }
        self.state().records.push(record);
        result
    }

    /// For a command that the build did not ask for, and so cannot abandon.
    fn own_executor(&self) -> Executor<'_> {
        Executor { workspace: self.workspace, rank: URGENT, is_abandoned: &|| false }
    }

    fn keep_object(&self, output: &Path, number: usize) -> Result<Option<PathBuf>> {
        let config = &self.workspace.subject.config;
        if config.numerics.is_none() && config.codegen.is_none() && config.cases().is_empty() {
            return Ok(None);
        }
        let kept = self.workspace.kept().join(format!("{number}.o"));
        self.workspace.sandbox().within(|| files::create(&kept, fs_err::read(output)?))?;
        Ok(Some(kept))
    }

    fn is_suspect(&self, command: &CompilerCommand) -> bool {
        let is_named = |source| self.options.suspects.contains(&self.workspace.paths.name(source));
        command.source().is_some_and(is_named)
    }

    fn rank(&self, command: &CompilerCommand) -> u64 {
        if self.is_suspect(command) { URGENT } else { execute::rank(command) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
