//! What this machine can and cannot check. Nothing is installed to find out.

mod cache;
mod project;
mod registries;
mod system;

use std::{
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};

use crate::store::{Home, Store};

/// How long a registry, a driver or a program gets to answer.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Fine,
    /// Worth knowing, and no fault.
    Note,
    /// Some cells or subjects cannot be checked.
    Limited,
    /// No cell can be checked.
    Blocked,
}

#[derive(Debug)]
pub struct Finding {
    pub level: Level,
    pub topic: &'static str,
    pub text: String,
    pub fix: Option<String>,
}

impl Finding {
    /// Whether it tells of a project that `matrix` would take with no argument.
    pub fn is_project(&self) -> bool {
        self.topic == project::TOPIC && self.level == Level::Fine
    }

    fn fix(self, how: impl Into<String>) -> Self {
        Self { fix: Some(how.into()), ..self }
    }
}

impl Level {
    fn of(self, topic: &'static str, text: impl Into<String>) -> Finding {
        Finding { level: self, topic, text: text.into(), fix: None }
    }
}

/// ExternalInputs at the machine, the cache, the registries and the current folder.
pub fn examine(offline: bool) -> Vec<Finding> {
    let store = Home::from_env().map(|home| Arc::new(Store::new(home, Arc::new(|_| {}))));
    let mut findings = system::machine();
    findings.extend(system::programs());
    findings.extend(cache::temporary_folder());
    match &store {
        Ok(store) => {
            let stock = cache::Stock::of(store);
            findings.extend(cache::examine(&store.home, &stock));
            findings.extend(registries::examine(store, &stock, offline));
        }
        Err(error) => findings.push(cache::unusable(format!("{error:#}"))),
    }
    findings.extend(system::executors());
    findings.extend(system::variables());
    findings.extend(store.iter().map(|store| project::examine(store)));
    findings
}

/// Starts work that may hang. The result waits for it, until [`PATIENCE`] has passed since now.
fn in_background<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> impl FnOnce() -> Result<T> {
    let ((sender, receiver), started) = (mpsc::channel(), Instant::now());
    thread::spawn(move || sender.send(work()));
    move || {
        let answer = receiver.recv_timeout(PATIENCE.saturating_sub(started.elapsed()));
        answer.map_err(|_| anyhow!("no answer came in {} s", PATIENCE.as_secs()))?
    }
}

fn gigabytes(bytes: u64) -> String {
    format!("{:.1} GB", bytes as f64 / 1e9)
}
