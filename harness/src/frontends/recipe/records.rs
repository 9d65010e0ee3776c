//! What a recipe's script left behind: the builds that it started, and what could not be followed.

use std::{collections::HashSet, os::unix::fs::MetadataExt, path::Path};

use anyhow::Result;
use fs_err as fs;
use kernel_matrix_cells::results::{Diagnostic, Severity};
use lazy_regex::regex_is_match;

use crate::{
    compile::plan::{Artifact, Plan},
    frontends::setup_py::{Capture, Recorder},
    sys::{
        failure_classifier::sign_of_fault,
        files::{self, text},
        process::{Exit, Finished},
        stop::Stop,
    },
};

impl Recorder<'_> {
    pub(super) fn read_records(&mut self, records: &Path, script: &Finished) -> Result<Plan, Stop> {
        let lines = |name: &str, end: char| -> Vec<String> {
            let record = fs::read_to_string(records.join(name)).unwrap_or_default();
            record
                .split(end)
                .filter(|line| !line.is_empty())
                .map(|line| self.workspace.paths.shorten(line))
                .collect()
        };
        let (mut gaps, failed, stopped) =
            (lines("gaps", '\n'), lines("failed", '\0'), lines("stopped", '\0'));
        let tail = self.workspace.paths.shorten(&without_trace(script));

        let mut plan = Plan::default();
        let results =
            files::entries(records).into_iter().filter(|(name, _)| name.ends_with(".json"));
        let results: Vec<_> = results.map(|(_, path)| path).collect();
        for result in &results {
            let capture: Capture = serde_json::from_slice(&fs::read(result)?)
                .map_err(|_| Stop::Error(format!("setup.py ended abruptly: {tail}")))?;
            if let Some(failure) = capture.failure {
                let stop = self.setup_failed(
                    failure,
                    "; list its package in `host`, or name it with --requires if PyTorch brings it",
                );
                return Err(gaps.first().map_or(stop, |gap| unfollowed(gap)));
            }
            self.check_unchanged(&capture.artifacts, result, Some(result) == results.last())?;
            plan.artifacts.extend(capture.artifacts);
        }
        drop_repeats(&mut plan, &self.workspace.folder.join("out"));

        if !records.join("built").exists() {
            return Err(match (gaps.first(), stopped.last()) {
                (Some(gap), _) => unfollowed(gap),
                _ if script.succeeded() => unfollowed(
                    "it starts no build through pip, build or setup.py, so it compiled nothing here",
                ),
                (None, Some(command)) => {
                    unfollowed(&format!("`{command}` failed before the build: {tail}"))
                }
                _ if matches!(script.exit, Exit::Signal(_) | Exit::Code(129..=192))
                    || sign_of_fault(&script.output).is_some() =>
                {
                    Stop::Error(format!("the build script ended abruptly: {tail}"))
                }
                // What it misses may be there in CI.
                _ if regex_is_match!(
                    "unbound variable|not found|No such file|No module",
                    &tail
                ) =>
                {
                    unfollowed(&tail)
                }
                _ => {
                    let message = format!("the build script gives up before the build: {tail}");
                    self.findings.diagnose(Diagnostic::new(Severity::Error, &message));
                    Stop::Fail(message)
                }
            });
        }
        if plan.artifacts.is_empty() {
            let nothing = || {
                Stop::Error("the recipe compiles nothing: its setup.py builds no extension".into())
            };
            return Err(gaps.first().map_or_else(nothing, |gap| unfollowed(gap)));
        }
        if self.workspace.toolchain.gpu.is_some() && !plan.uses_gpu() {
            return Err(Stop::Error(
                "this CUDA variant builds only CPU extensions; CI has no GPU, so its script may have \
                 to export a variable such as FORCE_CUDA"
                    .into(),
            ));
        }

        let (on_files, others): (Vec<_>, Vec<_>) =
            failed.iter().partition(|command| only_handles_files(command));
        for command in on_files {
            self.findings.partial(format!("`{command}` was not followed: it failed after the build, which installs nothing here"));
        }
        gaps.extend(others.iter().map(|command| {
            format!("`{command}` failed after the build, which installs nothing here")
        }));
        if !script.succeeded() && failed.is_empty() {
            gaps.push(format!("it ended early, after a build: {tail}"));
        }
        if !gaps.is_empty() {
            // The builds that were seen are still worth compiling, but the cell cannot pass.
            self.findings.is_partial = true;
            plan.unfollowed =
                Some(format!("the script was not followed in full: {}", gaps.join("; ")));
        }
        if let Some((name, list)) = self.named_architectures() {
            self.findings.partial(format!(
                "--arch set {name} to {list}, so the recipe's own list was not checked"
            ));
        }
        Ok(plan)
    }

    /// Commands run once the script has ended, and must then read what they would have read.
    fn check_unchanged(
        &self,
        artifacts: &[Artifact],
        result: &Path,
        is_last: bool,
    ) -> Result<(), Stop> {
        let changed =
            |path: &Path| path.metadata().ok().map(|file| (file.ctime(), file.ctime_nsec()));
        let mut inputs: Vec<_> = artifacts
            .iter()
            .flat_map(|a| &a.steps)
            .filter_map(|step| step.source.clone())
            .collect();
        // A later build may generate headers of its own.
        if is_last {
            let all = files::files_below(&self.workspace.sources())?.into_iter();
            let headers =
                all.filter(|file| regex_is_match!(r"\.(h|hh|hpp|cuh|inl|inc)$", &text(file)));
            inputs.extend(headers.map(|header| self.workspace.sources().join(header)));
        }
        let was_there = |file: &Path| {
            file.strip_prefix(self.workspace.sources())
                .is_ok_and(|name| self.workspace.subject.root.join(name).exists())
        };
        let differs = |file: &&_| {
            changed(file).map_or_else(|| was_there(file), |time| Some(time) > changed(result))
        };
        match inputs.iter().map(|file| file.as_path()).find(differs) {
            Some(file) => Err(unfollowed(&format!(
                "it changes {} after the build",
                self.workspace.paths.shorten(&text(file))
            ))),
            None => Ok(()),
        }
    }
}

fn unfollowed(why: &str) -> Stop {
    Stop::Error(format!("the build script could not be followed: {why}"))
}

/// The end of a script's output, without the commands that `set -x` shows.
fn without_trace(script: &Finished) -> String {
    let lines = script.output.lines().filter(|line| !regex_is_match!(r"^\++ ", line));
    Finished { exit: script.exit, output: lines.collect::<Vec<_>>().join("\n") }.tail()
}

/// Whether a command could fail for want of the installed package, and builds nothing.
fn only_handles_files(command: &str) -> bool {
    regex_is_match!(
        r"^(cat|chmod|cp|find|install|ln|ls|mkdir|mv|patchelf|rm|rmdir|test|touch|\[\[?) ",
        command
    )
}

/// `setup.py build` and then `setup.py install` compile once, and so should their captures.
fn drop_repeats(plan: &mut Plan, out: &Path) {
    let own_folder =
        lazy_regex::Regex::new(&format!(r"{}/\d+", lazy_regex::regex::escape(&text(out))));
    let Ok(own_folder) = own_folder else { return };
    let mut seen = HashSet::new();
    plan.artifacts.retain(|artifact| {
        let steps = artifact.steps.iter().map(|step| {
            let flags: Vec<_> =
                step.env.iter().filter(|(name, _)| name.starts_with("NVCC_")).collect();
            format!("{} {flags:?}", own_folder.replace_all(step.command.line(), ""))
        });
        seen.insert((artifact.name.clone(), steps.collect::<Vec<_>>()))
    });
}
