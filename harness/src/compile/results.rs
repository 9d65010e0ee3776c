//! The results of compiles in the cache, and their keys.

use anyhow::Result;
use fs_err as fs;
use lazy_regex::regex;
use serde::{Deserialize, Serialize};

use super::{
    Driver,
    compiler::{CompileProvenance, Compiler, Part},
    inputs::Inputs,
    invocation::Invocation,
    passes::Passes,
};
use crate::{
    cache::{Files, Key},
    sys::{
        failure_classifier, files, machine,
        process::{Exit, Finished},
    },
};

/// The name of a step's own output among the files of an entry.
const OBJECT: &str = "";

#[derive(Serialize, Deserialize)]
struct Entry {
    code: i32,
    output: String,
    shortcuts: Vec<String>,
}

impl Compiler<'_> {
    /// The same for every compile whose compiler, options and input are really the same.
    pub(super) fn key(
        &self,
        invocation: &Invocation<'_>,
        passes: &Passes,
        inputs: &Inputs,
    ) -> Result<Key> {
        let digest = |file| Ok(files::sha256(self.portable.hide(&fs::read(file)?)));
        let texts =
            self.pool.install(|| passes.texts.iter().map(digest).collect::<Result<Vec<_>>>())?;
        let words = match invocation.is_strict() || invocation.driver == Driver::Hipcc {
            true => {
                let toolchains = self.parts.iter().map(|part| &part.fingerprint);
                invocation.argv.iter().chain(toolchains).map(String::as_str).collect()
            }
            false => invocation.compiler_argv(),
        };
        let own = self.portable.describe((&inputs.digests, &passes.printed, &invocation.step.cwd));
        Ok(Key::of(
            "text",
            (self.identity(invocation, words)?, texts, own, invocation.kept.is_some()),
        ))
    }

    /// A compiler, with these words and its variables.
    pub(super) fn identity(&self, invocation: &Invocation<'_>, words: Vec<&str>) -> Result<String> {
        let is_used = |part: &&Part| match part.label.as_str() {
            "<gcc>" => true,
            "<cuda>" | "<rocm>" => invocation.driver != Driver::Gcc,
            _ => false,
        };
        let parts: Vec<_> = self.parts.iter().filter(is_used).map(|p| &p.fingerprint).collect();
        let programs = invocation.programs().into_iter().map(fs::canonicalize);
        let programs = programs.collect::<Result<Vec<_>, _>>()?;
        let variables = invocation.variables();
        Ok(self.portable.describe((parts, programs, words, variables, native(invocation))))
    }

    /// Where the result of a compile is kept. What a shortcut gave depends on this program too.
    fn result_key(&self, key: &Key, is_cut: bool) -> Option<Key> {
        Some(Key::of(
            "result",
            (key, if is_cut { Some((self.cache.program()?, self.links_others)) } else { None }),
        ))
    }

    pub(super) fn reuse(
        &self,
        invocation: &Invocation<'_>,
        key: &Key,
        may_cut: bool,
    ) -> Result<Option<(Finished, CompileProvenance)>> {
        let get = |is_cut| self.cache.get::<Entry>(&self.result_key(key, is_cut)?, &self.portable);
        let found = get(false).or_else(|| may_cut.then(|| get(true))?);
        let Some((Entry { code, output, shortcuts }, files)) = found else { return Ok(None) };
        files::remove(&invocation.step.output)?;
        for (name, bytes) in files {
            match &invocation.kept {
                Some(kept) if name.ends_with(".ptx") => {
                    files::create(&kept.join(name), self.portable.restore(&bytes))
                }
                Some(kept) if name != OBJECT => files::create(&kept.join(name), bytes),
                _ => files::create(&invocation.step.output, bytes),
            }?;
        }
        let provenance =
            CompileProvenance { is_reused: true, shortcuts, ..CompileProvenance::default() };
        Ok(Some((Finished { exit: Exit::Code(code), output }, provenance)))
    }

    /// Keeps a pass or a failure, and never a fault of the machine.
    pub(super) fn store(
        &self,
        invocation: &Invocation<'_>,
        key: &Key,
        finished: &Finished,
        provenance: &CompileProvenance,
    ) {
        let attempt = || {
            let Exit::Code(code) = finished.exit else { return None };
            failure_classifier::machine_fault(finished).is_none().then_some(())?;
            // A deletion that is under provenance may not have reached the rest of the cell's folder.
            invocation.step.output.parent()?.is_dir().then_some(())?;
            let mut files = Files::new();
            if finished.succeeded() {
                let object = fs::read(&invocation.step.output).ok().filter(|o| !o.is_empty())?;
                files.push((OBJECT.to_owned(), object));
                for (name, path) in invocation.kept.iter().flat_map(|kept| files::entries(kept)) {
                    if name.ends_with(".ptx") {
                        files.push((name, self.portable.hide(&fs::read(path).ok()?)));
                    } else if name.ends_with(".fatbin") {
                        files.push((name, fs::read(path).ok()?));
                    }
                }
            }
            let entry = Entry {
                code,
                output: finished.output.clone(),
                shortcuts: provenance.shortcuts.clone(),
            };
            let result_key = self.result_key(key, !provenance.shortcuts.is_empty())?;
            self.cache.put(&result_key, &self.portable, &entry, &files);
            Some(())
        };
        attempt();
    }
}

/// The processor, for a command that compiles for this one.
pub(super) fn native(invocation: &Invocation<'_>) -> Option<String> {
    invocation.has(regex!("native")).then(machine::processor)
}
