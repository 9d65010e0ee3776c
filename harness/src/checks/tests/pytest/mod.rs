//! Answers each pytest that a suite's command starts. `pytest_plugin.py` is the other side.

mod session;
mod worker;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    thread,
};

use anyhow::{Result, anyhow};
use lazy_regex::regex_is_match;
use serde::Deserialize;
use serde_json::json;

use self::session::Session;
use super::run::Run;
use crate::{
    sys::{
        files::{self, text},
        panics::contain,
        process::PAUSE,
    },
    toolchain::Environment,
};

/// The name under which the plugin is imported.
pub(super) const PLUGIN: &str = "_kernel_matrix_pytest";
/// pytest's exit code for having no tests.
const NO_TESTS: i32 = 5;

pub(super) fn is_named_in(line: &str) -> bool {
    regex_is_match!(r"\bpy\.?test\b", line)
}

/// How to start a worker.
#[derive(Deserialize)]
struct Request {
    argv: Vec<String>,
    cwd: PathBuf,
    env: Environment,
}

pub(super) struct Server<'a> {
    run: &'a Run<'a>,
    /// Each pytest makes a folder here, with its `request`, and waits for a `reply`.
    requests: PathBuf,
    pending: AtomicUsize,
    is_over: AtomicBool,
    was_asked: AtomicBool,
    has_collected_nothing: AtomicBool,
}

impl<'a> Server<'a> {
    pub(super) fn new(run: &'a Run<'a>) -> Result<Self> {
        let requests = run.folder.join("pytest");
        files::clear(&requests)?;
        let (pending, is_over, was_asked, has_collected_nothing) = Default::default();
        Ok(Self { run, requests, pending, is_over, was_asked, has_collected_nothing })
    }

    /// What has a pytest come here.
    pub(super) fn variables(&self) -> [(&'static str, String); 2] {
        let others = self.run.environment.get("PYTEST_PLUGINS").filter(|names| !names.is_empty());
        let plugins = others.map_or(PLUGIN.to_owned(), |names| format!("{PLUGIN},{names}"));
        [("PYTEST_PLUGINS", plugins), ("KERNEL_MATRIX_PYTEST_REQUESTS", text(&self.requests))]
    }

    pub(super) fn serve<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        thread::scope(|scope| {
            scope.spawn(|| {
                let mut seen = BTreeSet::new();
                while !self.is_over.load(SeqCst) {
                    for (name, folder) in files::entries(&self.requests) {
                        if folder.join("request").is_file() && seen.insert(name) {
                            scope.spawn(move || self.answer(&folder));
                        }
                    }
                    thread::sleep(PAUSE);
                }
            });
            let done = contain(work);
            self.is_over.store(true, SeqCst);
            done?
        })
    }

    pub(super) fn is_busy(&self) -> bool {
        self.pending.load(SeqCst) > 0
    }

    pub(super) fn was_asked(&self) -> bool {
        self.was_asked.load(SeqCst)
    }

    pub(super) fn has_collected_nothing(&self) -> bool {
        self.has_collected_nothing.load(SeqCst)
    }

    fn answer(&self, folder: &Path) {
        let sandbox = self.run.workspace.sandbox();
        self.pending.fetch_add(1, SeqCst);
        self.was_asked.store(true, SeqCst);
        let answered = contain(|| {
            let request = sandbox.within(|| Ok(fs_err::read(folder.join("request"))?))?;
            let request = serde_json::from_slice(&request).map_err(|error| anyhow!(error))?;
            Session::new(self, &request, folder)?.run()
        });
        let (code, output) = answered.and_then(|answer| answer).unwrap_or_else(|error| {
            self.run.error(format!("pytest did not finish: {error:#}"));
            (1, String::new())
        });
        self.has_collected_nothing.fetch_or(code == NO_TESTS, SeqCst);
        let reply = json!({ "code": code, "output": output }).to_string();
        if let Err(error) = sandbox.within(|| files::write_atomically(&folder.join("reply"), reply))
        {
            self.run.error(format!("{error:#}"));
        }
        self.pending.fetch_sub(1, SeqCst);
    }
}
