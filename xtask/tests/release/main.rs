//! What the release `ff8de5a` promised: its names are all still there, and its files open whole.
//!
//! `names/` and `stored/` are that release's, and are never brought up to date. It wrote all of
//! `stored/` but the configurations, which it read, and `bench.json`, whose times are made up. The
//! lock is cut down to two toolchains. The run's cache is renamed `/the/build/cache`, with the
//! digest of `kernels.json` to match.

mod names;
#[path = "../cli/project.rs"]
#[expect(dead_code, reason = "the tests in `cli` use the rest")]
mod project;
mod snapshots;
mod stored;

use std::{fs, path::Path};

/// A file, given from this folder.
#[track_caller]
fn read(name: &str) -> String {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/release").join(name);
    fs::read_to_string(&file).unwrap_or_else(|error| panic!("{}: {error}", file.display()))
}
