//! What the preprocessor makes of a source, which is all that the rest of a compile reads.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use lazy_regex::bytes_regex;
use tempfile::TempDir;

use super::{CompilerCommand, Driver, execute::Executor, nvcc::Plan};
use crate::sys::{files::text, pool::parallel_map, process::shell_line};

pub(super) struct Preprocessed {
    /// One file, or for nvcc one for the host and one for each architecture.
    files: Vec<PathBuf>,
    /// What was printed for each.
    pub(super) printed: Vec<String>,
    /// nvcc's steps, which go on from those files.
    pub(super) plan: Option<Plan>,
    _folder: TempDir,
}

/// None if the preprocessor fails. `argv` is the command's without the files that it writes, which
/// are `output` and, for nvcc, those in the folder `kept`.
pub(super) fn preprocess(
    executor: Executor<'_>,
    command: &CompilerCommand,
    argv: &[String],
    output: &str,
    kept: Option<&Path>,
) -> Result<Option<Preprocessed>> {
    let (executor, cwd) = (executor.urgent(), &command.cwd);
    // A message may name a file in it, as it would one of nvcc's own.
    let folder = TempDir::with_prefix_in("tmpxft_", executor.workspace.scratch())?;
    let (line, file) = (shell_line(argv), folder.path().join("source.ii"));
    let name = shell_line([text(&file)]);
    let mut plan = None;
    let steps = match command.driver {
        Driver::Nvcc => {
            let kept = kept.unwrap_or(folder.path());
            let more = shell_line(["--dryrun", "--keep", "--keep-dir", &text(kept), "-o", output]);
            let (stdout, listed) = executor.shell(&format!("{line} {more}"), cwd, &command.env)?;
            if listed.succeeded() && stdout.is_empty() {
                plan = Plan::parse(&listed.output, kept, &command.env);
            }
            let Some(Plan { steps, .. }) = &plan else { return Ok(None) };
            steps
                .iter()
                .filter_map(|step| Some((step.preprocessed()?.clone(), step.line.clone())))
                .collect()
        }
        // With this, the text names a precompiled header that gcc would take.
        Driver::Gcc => vec![(file, format!("{line} -E -fpch-preprocess -o {name}"))],
        Driver::Hipcc => vec![(file, format!("{line} -E -o {name}"))],
    };
    let env = plan.as_ref().map_or(&command.env, |plan| &plan.env);
    let mut printed = Vec::new();
    let threads = executor.workspace.pool.size;
    for result in parallel_map(&steps, threads, |_| 0, |(_, line)| executor.shell(line, cwd, env)) {
        let (stdout, finished) = result?;
        if !finished.succeeded() || !stdout.is_empty() {
            return Ok(None);
        }
        printed.push(finished.output);
    }
    let files = steps.into_iter().map(|(file, _)| file).collect();
    Ok(Some(Preprocessed { files, printed, plan, _folder: folder }))
}

impl Preprocessed {
    /// An error unless they cover all that `driver` compiles.
    pub(super) fn texts(&self, driver: Driver) -> Result<Vec<Vec<u8>>> {
        let texts = self.files.iter().map(fs_err::read).collect::<Result<Vec<_>, _>>()?;
        // hipcc bundles the host's text and each architecture's in one file.
        let is_bundle =
            |text: &Vec<u8>| bytes_regex!(r"(?-u)BUNDLE____START__ hip\w*-amdgcn").is_match(text);
        ensure!(driver != Driver::Hipcc || texts.iter().all(is_bundle), "it has no device code");
        Ok(texts)
    }
}
