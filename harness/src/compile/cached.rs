//! The result of a compile from the cache, if its compiler, options and preprocessed text have been
//! seen before, in any cell or extension.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use fs_err as fs;
use kernel_matrix_scan::contains;
use lazy_regex::{regex, regex_is_match};
use serde::{Deserialize, Serialize};

use super::{
    CompilerCommand, Driver, amdgpu,
    command::{Action, Argument},
    execute::{Executor, Streams},
    inputs::Inputs,
    nvcc::{self, PassCache, Ran},
    preprocess::{Preprocessed, preprocess},
    record::CompileProvenance,
};
use crate::{
    cache::{Cache, Files, Key, Portable},
    cell::IntegrityGuard,
    sys::{
        failure_classifier,
        files::{self, text},
        machine,
        process::{Exit, Finished},
        sandbox,
    },
};

/// The name of a command's own output among the files of an entry.
const OBJECT: &str = "";
const DEPENDENCY_FILE: [&str; 2] = ["-MF", "--dependency-output"];
const DEPENDENCY_TARGET: [&str; 3] = ["-MT", "-MQ", "--dependency-target-name"];
const WRITES_DEPENDENCIES: [&str; 4] = [
    "-MD",
    "-MMD",
    "--generate-dependencies-with-compile",
    "--generate-nonsystem-dependencies-with-compile",
];
const OTHER_OUTPUTS: [&str; 5] = ["-o", "--output-file", "-MP", "--keep", "--keep-dir"];

/// One toolchain of a cell.
#[derive(Clone)]
pub(crate) struct Part {
    pub(crate) label: String,
    pub(crate) fingerprint: String,
}

/// The build cache, with what tells this cell's results from others'.
#[derive(Clone, Copy)]
pub(crate) struct BuildCache<'a> {
    pub(crate) cache: &'a Cache,
    pub(crate) parts: &'a [Part],
}

#[derive(Serialize, Deserialize)]
struct Entry {
    code: i32,
    output: String,
}

/// One compile that the cache can answer.
pub(super) struct CachedCompile<'a> {
    cache: BuildCache<'a>,
    executor: Executor<'a>,
    command: &'a CompilerCommand,
    portable: Portable,
    output: PathBuf,
    /// The folder in which nvcc or hipcc is told to keep its intermediate files.
    kept: Option<PathBuf>,
}

impl<'a> CachedCompile<'a> {
    /// None unless it makes one object of one source, with no option that reads or writes more
    /// than its preprocessor shows.
    pub(super) fn new(
        cache: BuildCache<'a>,
        executor: Executor<'a>,
        command: &'a CompilerCommand,
    ) -> Option<Self> {
        let hides = regex!(
            r"(^|[ ,=])(@|-B|-Wp,-M|-P\b|-S\b|-C+\b|-+(f(plugin|profile|auto-profile|module|pch|directives|preprocessed|syntax|sanitize-\w*list|dump|stack-usage|test-coverage|time-trace)|gsplit-dwarf|save-temps|specs|wrapper|coverage|options-file|optf|include-pch|mlink|dryrun|time$|time=|fdevice-time-trace|src-in-ptx|source-in-ptx|v$|verbose))"
        );
        let kept = command.values(&["--keep-dir"]).last().map(|folder| command.cwd.join(folder));
        let kept = kept.or_else(|| amdgpu::folder(command, &executor.workspace.kept()));
        let keeps_more = command.has(&["--keep", "-keep", "-keep-dir"])
            && !kept.as_ref().is_some_and(|kept| kept.starts_with(executor.workspace.kept()));
        let is_plain = command.action == Action::Compile
            && command.makes_object()
            && command.sources.len() == 1
            && regex_is_match!(r"\.(c|cc|cpp|cxx|c\+\+|C|cu|hip)$", &text(&command.sources[0]));
        // ptxas's own `-v` only prints.
        let others = command.arguments.iter().chain(&command.added);
        let mut others = others.filter(|one| !one.is(&["-Xptxas", "--ptxas-options"]));
        if !is_plain
            || keeps_more
            || command.has_response_file
            || others.any(|one| one.argv.iter().any(|argument| hides.is_match(argument)))
        {
            return None;
        }
        let (portable, output) = (executor.workspace.portable(), command.output()?);
        Some(Self { cache, executor, command, portable, output, kept })
    }

    pub(super) fn run(&self, guard: &IntegrityGuard) -> Result<(Streams, CompileProvenance)> {
        let (workspace, command) = (self.executor.workspace, self.command);
        let uncached = || Ok((self.executor.run(command)?, CompileProvenance::default()));
        let argv = self.argv(|_| true);
        let Some(mut preprocessed) =
            preprocess(self.executor, command, &argv, &self.output_name(), self.kept.as_deref())?
        else {
            return uncached();
        };
        let read = || {
            let texts = preprocessed.texts(command.driver)?;
            let inputs = Inputs::of(workspace, command, &texts)?;
            let key = self.result_key(&texts, &preprocessed.printed, &inputs);
            // The device code as C is large, and is read only for the initializers of constants.
            let has_constants = |text: &Vec<u8>| contains(text, b"__attribute__((constant))");
            let keeps_lowered = self.kept.is_some() && texts.iter().any(has_constants);
            Ok((with_lowered(key, keeps_lowered), inputs, keeps_lowered))
        };
        let found = workspace.pool.install(|| workspace.sandbox().within(read)).ok();
        let Some((key, inputs, keeps_lowered)) = found.filter(|found| !found.1.embeds) else {
            return uncached();
        };
        if keeps_lowered && let Some(plan) = &mut preprocessed.plan {
            plan.keep_lowered();
        }
        let is_closed = !inputs.is_open && self.processor().is_none();
        let provenance = CompileProvenance { is_closed, ..CompileProvenance::default() };

        let _claim = self.cache.cache.claim(&key)?;
        if let Some(finished) = self.load(&key, &inputs)? {
            return Ok((
                (Vec::new(), finished),
                CompileProvenance { is_reused: true, ..provenance },
            ));
        }
        let Ran { streams: (stdout, finished), passes, entries } =
            self.compile(&preprocessed, &inputs, keeps_lowered)?;
        // Nothing is kept if the folder or a toolchain has changed meanwhile.
        guard.reject_if_changed()?;
        entries.iter().for_each(|entry| entry.store(self.cache.cache));
        if stdout.is_empty() && inputs.are_unchanged() {
            self.store(&key, &finished, keeps_lowered);
        }
        Ok(((stdout, finished), CompileProvenance { passes, ..provenance }))
    }

    fn compile(
        &self,
        preprocessed: &Preprocessed,
        inputs: &Inputs,
        keeps_lowered: bool,
    ) -> Result<Ran> {
        let (workspace, cwd) = (self.executor.workspace, &self.command.cwd);
        let Some(plan) = &preprocessed.plan else {
            return Ok(Ran::of(self.executor.run(self.command)?));
        };
        // Where that cannot be written, nvcc says so in its own words.
        if workspace.sandbox().within(|| self.write_dependencies(inputs)).is_err() {
            return Ok(Ran::of(self.executor.run(self.command)?));
        }
        let context = Key::of(
            "passes",
            (self.context(false), self.portable.describe(cwd), &inputs.used_folder),
        );
        let context = with_lowered(context, keeps_lowered);
        let cache = PassCache { cache: self.cache.cache, workspace, context };
        nvcc::run(plan, &preprocessed.printed, cwd, self.executor, &cache)
    }

    /// The compiler and the arguments that are `wanted`, without the files that it writes.
    fn argv(&self, wanted: impl Fn(&Argument) -> bool) -> Vec<String> {
        let written =
            [&DEPENDENCY_FILE[..], &DEPENDENCY_TARGET, &WRITES_DEPENDENCIES, &OTHER_OUTPUTS]
                .concat();
        let is_written = |one: &Argument| one.is(&written) || amdgpu::names_dump_folder(one);
        let arguments = self.command.arguments.iter().filter(|one| !is_written(one) && wanted(one));
        let program = self.command.argv[0].clone();
        [program].into_iter().chain(arguments.flat_map(|one| one.argv.clone())).collect()
    }

    /// The same for every compile whose compiler, options and input are really the same.
    fn result_key(&self, texts: &[Vec<u8>], printed: &[String], inputs: &Inputs) -> Key {
        let command = self.command;
        // Where a warning can fail it, comments and macros matter too.
        let is_strict = command.driver == Driver::Hipcc
            || command
                .matches(regex!(r"Werror|pedantic-errors|diag[-_]error|as-error|promote_warnings"));
        let only_preprocessor: &[&str] = match command.driver {
            _ if is_strict => &[],
            Driver::Gcc => &["-D", "-U", "-I", "-isystem", "-iquote", "-idirafter", "-include"],
            // nvcc's last pass includes headers of its own.
            Driver::Nvcc | Driver::Hipcc => &["-D", "-U"],
        };
        let argv = self.argv(|one| !one.is(only_preprocessor));
        let own = (argv, command.host_compiler(), &inputs.digests, printed);
        let texts = texts.iter().map(|text| files::sha256(self.portable.hide(text)));
        let all = (self.portable.describe(own), Vec::from_iter(texts), self.kept.is_some());
        Key::of("compile", (self.context(is_strict), all, self.processor(), &inputs.used_folder))
    }

    /// The compiler's toolchains, or all of them, and the variables that it reads. What a sandboxed
    /// build has made is for no other.
    fn context(&self, has_all_parts: bool) -> Key {
        let is_used = |part: &&Part| match part.label.as_str() {
            "<gcc>" | "<solved>" => true,
            "<cuda>" | "<rocm>" if self.command.driver != Driver::Gcc => true,
            _ => has_all_parts,
        };
        let parts: Vec<_> =
            self.cache.parts.iter().filter(is_used).map(|p| &p.fingerprint).collect();
        let is_read = |(name, _): &(&String, &String)| {
            regex_is_match!(
                r"^(NVCC|NVVM|CICC|CUDAFE|PTXAS|HIP(CC)?_|CLANG_|CCC_|GCC_|COMPILER_PATH|LD_PRELOAD|LANG|LC_|SOURCE_DATE_EPOCH|(SYSTEM_)?INCLUDES$)",
                name
            )
        };
        let variables: Vec<_> = self.command.env.iter().filter(is_read).collect();
        let is_sandboxed = self.executor.workspace.is_sandboxed;
        Key::of("context", (parts, self.portable.describe(variables), is_sandboxed))
    }

    /// The output, as the command names it.
    fn output_name(&self) -> String {
        let named = self.command.values(&["-o", "--output-file"]).last();
        named.map_or_else(
            || text(self.output.file_name().unwrap_or_default().as_ref()),
            str::to_owned,
        )
    }

    /// The processor, for a command that compiles for this one.
    fn processor(&self) -> Option<String> {
        self.command.matches(regex!("=native")).then(machine::processor)
    }

    fn load(&self, key: &Key, inputs: &Inputs) -> Result<Option<Finished>> {
        let Some((Entry { code, output }, files)) = self.cache.cache.get(key, &self.portable)
        else {
            return Ok(None);
        };
        // A compiler would fail for want of the folder.
        if !self.output.parent().is_some_and(Path::is_dir) {
            return Ok(None);
        }
        // So it would where it may not write, and in its own words.
        let written = self.executor.workspace.sandbox().within(|| self.write(files, inputs));
        Ok(written.ok().map(|()| Finished { exit: Exit::Code(code), output }))
    }

    fn write(&self, files: Files, inputs: &Inputs) -> Result<()> {
        ensure!(!self.output.is_dir(), "the output is a folder");
        files::remove(&self.output)?;
        for (name, bytes) in files {
            match &self.kept {
                Some(kept) if regex_is_match!(r"\.(ptx|gpu|files)$", &name) => {
                    files::create(&kept.join(name), self.portable.restore(&bytes))
                }
                Some(kept) if name != OBJECT => files::create(&kept.join(name), bytes),
                _ => files::create(&self.output, bytes),
            }?;
        }
        self.write_dependencies(inputs)
    }

    /// The rule for make or ninja, if the command asks for one. A toolchain's files never change.
    fn write_dependencies(&self, inputs: &Inputs) -> Result<()> {
        let command = self.command;
        if !command.has(&WRITES_DEPENDENCIES) {
            return Ok(());
        }
        let named = command.values(&DEPENDENCY_FILE).last().map(|name| command.cwd.join(name));
        let escape = |name: &str| name.replace(' ', "\\ ").replace('#', "\\#").replace('$', "$$");
        let output = escape(&self.output_name());
        let target = command.values(&DEPENDENCY_TARGET).last().unwrap_or(&output);
        let read: Vec<_> = inputs.digests.keys().map(|file| escape(&text(file))).collect();
        let file = named.unwrap_or_else(|| self.output.with_extension("d"));
        let mut rules = format!("{target}: {}\n", read.join(" "));
        if command.has(&["-MP"]) {
            rules.extend(read.iter().map(|file| format!("{file}:\n")));
        }
        Ok(fs::write(file, rules)?)
    }

    /// Keeps a pass or a failure, and never a fault of the machine.
    fn store(&self, key: &Key, finished: &Finished, keeps_lowered: bool) -> Option<()> {
        let Exit::Code(code) = finished.exit else { return None };
        // A deletion that is under way may not have reached the rest of the cell's folder.
        if failure_classifier::machine_fault(finished).is_some() || !self.output.parent()?.is_dir()
        {
            return None;
        }
        let read = |path: &Path| self.executor.workspace.sandbox().within(|| Ok(fs::read(path)?));
        let mut files = Files::new();
        if finished.succeeded() {
            files.push((OBJECT.to_owned(), read(&self.output).ok().filter(|o| !o.is_empty())?));
            if let Some(kept) = &self.kept {
                let sandbox = self.executor.workspace.sandbox();
                sandbox.within(|| amdgpu::collect(self.command, kept)).ok()?;
            }
            for (name, path) in self.kept.iter().flat_map(|kept| files::entries(kept)) {
                if regex_is_match!(r"\.(ptx|files)$", &name)
                    || (keeps_lowered && name.ends_with(".gpu"))
                {
                    files.push((name, self.portable.hide(&read(&path).ok()?)));
                } else if regex_is_match!(r"\.(fatbin|ll)$", &name) {
                    files.push((name, read(&path).ok()?));
                }
            }
        } else if finished.output.contains(&*self.output.file_name()?.to_string_lossy())
            || finished.output.contains("dependency file")
            || sandbox::refused_file(&finished.output).is_some()
        {
            // It may have failed to write there, which says nothing of its input.
            return None;
        }
        let entry = Entry { code, output: finished.output.clone() };
        self.cache.cache.put(key, &self.portable, &entry, &files);
        Some(())
    }
}

/// An entry that holds the device code as C has a key of its own.
fn with_lowered(key: Key, keeps_lowered: bool) -> Key {
    if keeps_lowered { Key::of("with lowered code", key) } else { key }
}
