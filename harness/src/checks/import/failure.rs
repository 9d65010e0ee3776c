//! Whose fault it is that something did not load.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::Result;
use kernel_matrix_cells::results::{Diagnostic, Severity};
use lazy_regex::{regex_captures, regex_find, regex_is_match};
use rustix::process::Signal;
use serde::Deserialize;

use super::{binary::Binary, symbols};
use crate::{
    cell::Findings,
    compile::Builder,
    frontends::Built,
    sys::{elf, failure_classifier, files::text, stop::Stop},
};

/// A message has at most this many lines of what a process said.
const MOST_LINES: usize = 6;

/// How a load or an import ended.
#[derive(Default, Deserialize)]
pub(super) struct Failure {
    /// The exception and its causes. A crash has none.
    message: String,
    output: String,
    signal: Option<i32>,
    /// Each file of the traceback with its line, the innermost last.
    places: Vec<(PathBuf, u32)>,
    /// Whether it missed something that a library should have given it.
    blames_library: bool,
    /// Whether the package is at fault, whatever else a user's machine has.
    is_broken: bool,
}

impl Failure {
    pub(super) fn saying(message: String) -> Self {
        Self { message, ..Self::default() }
    }

    pub(super) fn undefined_symbol(&self) -> Option<&str> {
        Some(regex_captures!(r"undefined symbol: ([^\s,]+)", &self.message)?.1)
    }

    fn ended_by(&self, signal: Signal) -> bool {
        self.signal == Some(signal.as_raw())
    }

    /// What the process said, without a C++ backtrace.
    fn summary(&self) -> String {
        let said = if self.message.is_empty() { &self.output } else { &self.message };
        let said = said.rfind("terminate called").map_or(said.as_str(), |at| &said[at..]);
        let is_noise = |line: &str| regex_is_match!(r"^(frame #|Exception raised from|$)", line);
        let mut lines: Vec<_> = said.lines().map(str::trim).filter(|l| !is_noise(l)).collect();
        if self.message.is_empty() && !said.starts_with("terminate called") {
            lines.drain(..lines.len().saturating_sub(MOST_LINES));
        }
        lines.truncate(MOST_LINES);
        let said = lines.join("\n");
        let ending = match self.signal {
            _ if !self.message.is_empty() => return said,
            _ if self.ended_by(Signal::ABORT) => "the process aborted".to_owned(),
            _ if self.ended_by(Signal::SEGV) => "the process crashed with SIGSEGV".to_owned(),
            Some(signal) => format!("the process was ended by signal {signal}"),
            None => "the process exited".to_owned(),
        };
        if said.is_empty() { ending } else { format!("{ending}: {said}") }
    }

    /// Whether another machine might well have loaded it.
    fn is_machines(&self) -> bool {
        // The last is what a processor makes of an instruction that it lacks.
        [Signal::KILL, Signal::TERM, Signal::BUS, Signal::XFSZ, Signal::XCPU, Signal::ILL]
            .into_iter()
            .any(|signal| self.ended_by(signal))
            || failure_classifier::sign_of_fault(&self.summary()).is_some()
            || regex_is_match!(
                r"(?m)^MemoryError|std::bad_alloc|failed to map segment|cannot map zero-fill|can't start new thread|version `(GLIBC|GLIBCXX|CXXABI|GCC|GOMP|OMP)_[\w.]+' not found",
                &self.message
            )
    }

    /// Whether it asked more of a GPU, or of NVIDIA's libraries, than the stand-ins give.
    fn needs_gpu(&self) -> bool {
        regex_is_match!(r"(?m)^kernel-matrix: (not emulated|the stand-in)", &self.output)
            || regex_is_match!(
                r"(?i)kernel-matrix's|(CUDA|HIP)( driver| runtime)? error|\b(cuda|hip)Error[A-Z]|CUDA_ERROR_|CU[A-Z]+_STATUS_|no (CUDA|HIP|NVIDIA)[ -](capable|device|GPU|driver)|driver version is insufficient|version `lib(cu|nv)\S+' not found",
                &self.summary()
            )
    }
}

/// Gathers the faults of a cell's binaries into its verdict.
pub(super) struct Judge<'a> {
    pub(super) builder: &'a Builder<'a>,
    pub(super) built: &'a Built,
    pub(super) binaries: &'a [Binary],
    pub(super) findings: &'a mut Findings,
    stops: Vec<Stop>,
}

impl<'a> Judge<'a> {
    pub(super) fn new(
        builder: &'a Builder<'a>,
        built: &'a Built,
        binaries: &'a [Binary],
        findings: &'a mut Findings,
    ) -> Self {
        Self { builder, built, binaries, findings, stops: Vec::new() }
    }

    /// A fault of the subject stands, whatever else could not be checked.
    pub(super) fn verdict(self) -> Result<(), Stop> {
        let first = self.stops.into_iter().min_by_key(|stop| !matches!(stop, Stop::Fail(_)));
        first.map_or(Ok(()), Err)
    }

    pub(super) fn fail(&mut self, diagnostic: Diagnostic) {
        self.stops.push(Stop::Fail(diagnostic.message.clone()));
        self.findings.diagnose(diagnostic);
    }

    pub(super) fn fail_to_load(&mut self, binary: &Binary, why: &str) {
        let verb = if binary.is_program { "start" } else { "load" };
        let file = binary.label();
        self.fail(Diagnostic::new(Severity::Error, format!("{file} would not {verb}: {why}")));
    }

    pub(super) fn error(&mut self, reason: String) {
        self.findings.had_error = true;
        self.stops.push(Stop::Error(reason));
    }

    pub(super) fn summary(&self, failure: &Failure) -> String {
        let (workspace, mut summary) = (self.builder.workspace, failure.summary());
        if let Some(site) = &self.built.site {
            summary = summary.replace(&format!("{}/", text(site)), "");
        }
        workspace.paths.shorten(&summary).replace(&format!("{}/", text(&workspace.folder)), "")
    }

    /// A library that did not load, or a program that would not start.
    pub(super) fn binary(&mut self, binary: &Binary, failure: &Failure) -> Result<()> {
        let (file, summary) = (binary.label(), self.summary(failure));
        let absent = regex_captures!(r"(\S+): cannot open shared object file", &failure.message);
        if failure.output.contains("ASan runtime does not come first") {
            self.findings.partial(format!(
                "{file} loads only into a program that has ASan, so it was not loaded"
            ));
        } else if failure.is_machines() {
            self.error(format!("this machine cannot load {file}: {summary}"));
        } else if let Some(symbol) = failure.undefined_symbol() {
            self.undefined_symbol(binary, symbol)?;
        } else if let Some((_, library)) = absent {
            self.absent_library(binary, library)?;
        } else if failure.message.contains("does not define module export function") {
            self.fail_to_load(binary, &binary.init_fault().unwrap_or(summary));
        } else if failure.needs_gpu() {
            self.error(format!("{file} needs a real GPU as it loads: {summary}"));
        } else if let Some(lack) = regex_find!(r"No module named '[\w.]+'", &failure.message)
            && !failure.blames_library
        {
            self.findings.partial(format!("{file} was loaded, but its start-up stopped: {lack}"));
        } else {
            self.fail_to_load(binary, &summary);
        }
        Ok(())
    }

    /// The loader names only the first that it meets, and which that is differs between cells.
    fn undefined_symbol(&mut self, binary: &Binary, first: &str) -> Result<()> {
        let mut all = symbols::unresolved(self.builder, &binary.path)?;
        for other in self.binaries {
            for symbol in elf::read(&other.path).unwrap_or_default().exports {
                all.remove(&symbol);
            }
        }
        // A plug-in takes symbols from the program that loads it.
        let is_host = |other: &&Binary| {
            other.is_program
                && elf::read(&other.path).is_ok_and(|own| own.exports.iter().any(|s| s == first))
        };
        if let Some(host) = self.binaries.iter().find(is_host)
            && all.is_empty()
            && binary.inits.is_empty()
        {
            let (file, host) = (binary.label(), host.label());
            self.findings
                .partial(format!("{file} takes symbols from {host}, so they were only looked up"));
            return Ok(());
        }
        if !all.contains(first) {
            all = BTreeSet::from([first.to_owned()]);
        }
        for symbol in all {
            symbols::judge_undefined(self, binary, &symbol);
        }
        Ok(())
    }

    /// It is the subject's fault if the build itself linked to a library that it does not supply.
    fn absent_library(&mut self, binary: &Binary, library: &str) -> Result<()> {
        let (workspace, toolchain) = (self.builder.workspace, self.builder.workspace.toolchain);
        let is_it = |other: &Binary| {
            other.file_name() == library || other.soname.as_deref() == Some(library)
        };
        let mut is_linked = false;
        for other in self.binaries.iter().filter(|other| other.needed.iter().any(|n| n == library))
        {
            is_linked |= !workspace.is_prebuilt(&other.path)?;
        }
        let mut folders = toolchain.library_folders();
        folders.retain(|at| !toolchain.torch.as_ref().is_some_and(|t| at.starts_with(&t.root)));
        let is_systems = folders.iter().any(|folder| folder.join(library).exists())
            || regex_is_match!(
                r"^lib(cu(da|blas|dnn|fft|file|pti|rand|solver|sparse|tensor)|nccl|npp|nv(idia|rtc|jpeg|shmem|Jit|Tools|cuvid)|python3)",
                library
            )
            || self.built.may_lack.is_some_and(|may_lack| may_lack(library));
        // What is not installed yet may have the run path of the place that it will go to.
        if self.binaries.iter().any(is_it) && self.built.site.is_none() && binary.inits.is_empty() {
            let file = binary.label();
            self.findings.partial(format!(
                "{file} was not loaded, as the build's own {library} is not on its run path"
            ));
        } else if self.binaries.iter().any(is_it) || (is_linked && !is_systems) {
            let why = format!("the loader does not find {library}, which is not on its run path");
            self.fail_to_load(binary, &why);
        } else {
            self.error(format!(
                "{} needs {library}, which this cell lacks; if conda-forge has it, name its \
                 package with --package",
                binary.label()
            ));
        }
        Ok(())
    }

    /// A module whose import failed, though every library that it asked for was loaded.
    pub(super) fn import(&mut self, module: &str, failure: &Failure) {
        let (paths, summary) = (&self.builder.workspace.paths, self.summary(failure));
        if failure.is_machines() {
            return self.error(format!("this machine cannot import {module}: {summary}"));
        }
        if !(failure.blames_library || failure.is_broken) || failure.needs_gpu() {
            let first = summary.lines().next().unwrap_or_default();
            let place = if self.built.package.is_some() { " with only `host`" } else { "" };
            return self.findings.partial(format!(
                "`import {module}` stopped{place}, so its libraries were checked without it: {first}"
            ));
        }
        let message = format!("`import {module}` fails: {summary}");
        let mut diagnostic = Diagnostic::new(Severity::Error, message);
        if let Some((file, line)) = failure.places.iter().rfind(|(file, _)| paths.is_own(file)) {
            paths.locate(&mut diagnostic, file, Some(*line));
        }
        self.fail(diagnostic);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn crash(signal: Signal, output: &str) -> Failure {
        Failure { signal: Some(signal.as_raw()), output: output.into(), ..Failure::default() }
    }

    #[test]
    fn an_abort_shows_its_message_without_the_backtrace() {
        let output = "hello\nterminate called after throwing an instance of 'c10::Error'\n  \
                      what():  twice\nException raised from f at a.cpp:1\nframe #0: f\n";
        assert_eq!(
            crash(Signal::ABORT, output).summary(),
            "the process aborted: terminate called after throwing an instance of 'c10::Error'\n\
             what():  twice"
        );
    }

    #[test]
    fn a_crash_is_the_subjects_unless_the_machine_or_a_stub_caused_it() {
        let blame = |failure: Failure| (failure.is_machines(), failure.needs_gpu());
        assert_eq!(blame(crash(Signal::SEGV, "")), (false, false));
        assert_eq!(blame(crash(Signal::KILL, "")), (true, false));
        let stub = "kernel-matrix: not emulated: cublasCreate_v2\n";
        assert_eq!(blame(crash(Signal::ABORT, stub)), (false, true));
        let old = "OSError: /lib/libc.so.6: version `GLIBC_2.38' not found (required by k.so)";
        assert_eq!(blame(Failure::saying(old.into())), (true, false));
    }
}
