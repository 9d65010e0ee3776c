//! One module a command, and what several of them need.

pub(crate) mod bench;
pub(crate) mod blame;
pub(crate) mod bundle;
pub(crate) mod codegen;
pub(crate) mod feedstock;
pub(crate) mod fix;
pub(crate) mod init;
pub(crate) mod matrix;
pub(crate) mod merge;
mod output;
pub(crate) mod plan;
pub(crate) mod report;
pub(crate) mod review;
pub(crate) mod run_cases;
mod selection;
pub(crate) mod toolchains;

use std::{env, io::Write, path::Path};

use anyhow::Result;
use kernel_matrix_cells::InputError;
use kernel_matrix_harness::{Runner, write_atomically};
use kernel_matrix_reports::{REPORT_FILE, Report, Verdict, text};

/// Where a run's report goes unless `--out` says otherwise.
const DEFAULT_OUT: &str = "kernel-matrix-out";

/// This program as the child process that runs numerics cases.
fn runner() -> Result<Runner> {
    Ok(Runner { program: env::current_exe()?, arguments: vec!["run-cases".into()] })
}

/// The words with which the user starts this program.
fn program() -> &'static str {
    let by_cargo = env::var("CARGO_PKG_NAME").is_ok_and(|name| name == env!("CARGO_PKG_NAME"));
    if by_cargo { "cargo xtask" } else { "kernel-matrix" }
}

/// Reads a file that the user named.
fn read<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T, InputError>) -> Result<T> {
    let text = std::fs::read_to_string(path).map_err(|error| InputError(error.to_string()));
    Ok(text
        .and_then(|text| parse(&text))
        .map_err(|e| InputError(format!("{}: {e}", path.display())))?)
}

/// Writes to standard output. A reader that has gone away changes no verdict.
fn say(text: &str) {
    let _ = writeln!(std::io::stdout(), "{}", text.trim_end());
}

fn save(report: &Report, out: &Path) -> Result<()> {
    write_atomically(&out.join(REPORT_FILE), serde_json::to_string_pretty(report)? + "\n")
}

/// Shows a report, saves it in `out`, and gives its verdict.
fn publish(report: &Report, out: &Path) -> Result<Verdict> {
    say(&format!("\n{}", text::summary(report)));
    save(report, out)?;
    say(&format!("report: {}", out.join(REPORT_FILE).display()));
    Ok(report.verdict())
}
