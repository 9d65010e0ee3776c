//! What the preprocessor makes of a source, which is all that the rest of a compile reads.

use std::path::PathBuf;

use anyhow::Result;
use lazy_regex::{bytes_regex, regex_captures};

use super::{CompilerCommand, Driver, execute::Executor};
use crate::{
    sys::{
        files::text,
        process::{Finished, shell_line},
    },
    toolchain::Environment,
};

pub(super) struct Preprocessed {
    /// One text, or for nvcc one for the host and one for each architecture.
    pub(super) texts: Vec<Vec<u8>>,
    pub(super) printed: String,
}

/// None if the preprocessor fails. `argv` is the command's without the files that it writes.
pub(super) fn preprocess(
    executor: Executor<'_>,
    command: &CompilerCommand,
    argv: &[String],
) -> Result<Option<Preprocessed>> {
    let (executor, mut env) = (executor.urgent(), command.env.clone());
    let folder = tempfile::tempdir_in(executor.workspace.scratch())?;
    let (line, file) = (shell_line(argv), folder.path().join("source.ii"));
    let name = shell_line([text(&file)]);
    let (files, script) = match command.driver {
        Driver::Nvcc => {
            let keep = shell_line(["--keep", "--keep-dir", &text(folder.path())]);
            let list = format!("{line} --dryrun {keep} -o {name}.o");
            let listed = executor.shell(&list, &command.cwd, &env)?;
            let Some(found) = nvcc_preprocessors(&listed, &mut env) else { return Ok(None) };
            found
        }
        // With this, the text names a precompiled header that gcc would take.
        Driver::Gcc => (vec![file], format!("{line} -E -fpch-preprocess -o {name}")),
        Driver::Hipcc => (vec![file], format!("{line} -E -o {name}")),
    };
    let finished = executor.shell(&script, &command.cwd, &env)?;
    let read = || files.iter().map(|file| Ok(std::fs::read(file)?)).collect();
    let texts: Option<Vec<_>> = executor.workspace.sandbox().within(read).ok();
    let (Some(texts), true) = (texts, finished.succeeded()) else { return Ok(None) };
    // hipcc bundles the host's text and each architecture's in one file.
    let is_bundle =
        |text: &Vec<u8>| bytes_regex!(r"(?-u)BUNDLE____START__ hip\w*-amdgcn").is_match(text);
    if command.driver == Driver::Hipcc && !texts.iter().all(is_bundle) {
        return Ok(None);
    }
    Ok(Some(Preprocessed { texts, printed: finished.output }))
}

/// The files and the script of the preprocessors that `nvcc --dryrun` lists. `env` gets the
/// variables that it sets.
fn nvcc_preprocessors(listed: &Finished, env: &mut Environment) -> Option<(Vec<PathBuf>, String)> {
    let (mut files, mut lines) = (Vec::new(), Vec::new());
    for line in listed.output.lines().filter_map(|line| line.strip_prefix("#$ ")) {
        if let Some((_, name, value)) = regex_captures!(r"^(\w+)=(.*)", line) {
            env.insert(name.to_owned(), value.to_owned());
        } else if line.contains(" -E ") {
            let [.., option, file] = &shlex::split(line)?[..] else { return None };
            if option != "-o" {
                return None;
            }
            files.push(PathBuf::from(file));
            lines.push(line);
        }
    }
    (listed.succeeded() && !files.is_empty()).then(|| (files, lines.join(" &&\n")))
}
