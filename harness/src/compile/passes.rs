//! A compile in two halves: the preprocessor, and then all the rest.

use std::path::{Path, PathBuf};

use anyhow::Result;
use lazy_regex::{bytes_regex, regex_captures};

use super::{Driver, compiler::Compiler, invocation::Invocation};
use crate::{
    compile::plan::Step,
    sys::{
        files::text,
        pool::URGENT,
        process::{Finished, shell_line},
    },
};

/// What the preprocessor made of one source.
pub(super) struct Passes {
    /// One file, or for nvcc one for the host and one for each architecture.
    pub(super) texts: Vec<PathBuf>,
    pub(super) printed: String,
    /// The commands that go on from there. The last one compiles the host's code.
    rest: Step,
    _folder: tempfile::TempDir,
}

impl Compiler<'_> {
    /// None if the preprocessor fails.
    pub(super) fn preprocess(&self, invocation: &Invocation<'_>) -> Result<Option<Passes>> {
        let folder = tempfile::tempdir_in(&self.scratch)?;
        let (mut step, words) = (invocation.step.clone(), shell_line(&invocation.argv));
        let output = shell_line([text(&step.output)]);
        let (texts, first, rest) = if invocation.driver == Driver::Nvcc {
            let keep = shell_line(["--keep", "--keep-dir", &text(folder.path())]);
            step.command = format!("{words} --dryrun {keep} -c -o {output}").into();
            let listed = self.run(&step, URGENT)?;
            let Some(halves) = split_nvcc(&listed, &mut step) else { return Ok(None) };
            halves
        } else {
            let is_c = step.source.as_deref().and_then(Path::extension).is_some_and(|e| e == "c");
            let file = folder.path().join(if is_c { "source.i" } else { "source.ii" });
            let mut options = invocation.compiler_argv();
            options.retain(|word| !invocation.is_source(word));
            let (options, name) = (shell_line(options), shell_line([text(&file)]));
            let rest = format!("{options} -x none -c {name} -o {output}");
            (vec![file], format!("{words} -E -o {name}"), rest)
        };
        step.command = first.into();
        let finished = self.run(&step, URGENT)?;
        let is_whole = |file: &PathBuf| match invocation.driver {
            // The host's text and each architecture's are bundled in one file.
            Driver::Hipcc => std::fs::read(file).is_ok_and(|text| {
                bytes_regex!(r"(?-u)BUNDLE____START__ hip\w*-amdgcn").is_match(&text)
            }),
            _ => file.is_file(),
        };
        let is_whole = finished.succeeded() && texts.iter().all(is_whole);
        let rest = Step { command: rest.into(), ..step };
        Ok(is_whole.then_some(Passes { texts, printed: finished.output, rest, _folder: folder }))
    }

    /// Compiles the texts as they now are.
    pub(super) fn finish(&self, passes: &Passes, optimise: bool, rank: u64) -> Result<Finished> {
        let mut step = passes.rest.clone();
        if !optimise {
            step.command.push("-O0");
        }
        let finished = self.produce(&step, rank)?;
        Ok(Finished { output: format!("{}{}", passes.printed, finished.output), ..finished })
    }
}

/// Sorts the commands that `nvcc --dryrun` lists into two scripts, and gives `step` their variables.
fn split_nvcc(listed: &Finished, step: &mut Step) -> Option<(Vec<PathBuf>, String, String)> {
    let (mut texts, mut first, mut rest) = (Vec::new(), Vec::new(), Vec::new());
    for line in listed.output.lines() {
        let Some(line) = line.strip_prefix("#$ ") else {
            // A warning of nvcc's own.
            first.push(format!("printf '%s\\n' {}", shell_line([line])));
            continue;
        };
        if let Some((_, name, value)) = regex_captures!(r"^(\w+)=(.*)", line) {
            step.env.insert(name.to_owned(), value.to_owned());
        } else if let [.., option, file] = &shlex::split(line)?[..]
            && line.contains(" -E ")
        {
            texts.push((option == "-o").then(|| step.cwd.join(file))?);
            first.push(line.to_owned());
        } else {
            rest.push(line);
        }
    }
    let is_whole = listed.succeeded() && !texts.is_empty() && rest.last()?.contains(" -c ");
    is_whole.then(|| (texts, first.join(" &&\n"), rest.join(" &&\n")))
}
