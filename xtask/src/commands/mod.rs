//! One module a command, and what several of them need.

pub(crate) mod bench;
pub(crate) mod blame;
mod build_args;
mod build_settings;
pub(crate) mod bundle;
pub(crate) mod cache;
pub(crate) mod codegen;
pub(crate) mod completions;
pub(crate) mod doctor;
mod failure_policy;
pub(crate) mod feedstock;
pub(crate) mod fix;
mod github;
pub(crate) mod init;
pub(crate) mod matrix;
pub(crate) mod merge;
pub(crate) mod plan;
mod registries;
pub(crate) mod report;
pub(crate) mod review;
pub(crate) mod run;
pub(crate) mod run_cases;
pub(crate) mod schema;
mod selection;
mod summary_args;
mod test_args;
pub(crate) mod time_kernels;
pub(crate) mod toolchains;
mod value_parsers;

use std::{env, io::stdout, path::Path};

use anyhow::Result;
use kernel_matrix_cells::results::{DEFAULT_OUT, Report, Verdict};
use kernel_matrix_harness::{Runner, input::read, out_dir};
use kernel_matrix_reports::{Format, next_command, text};

use self::summary_args::SummaryArgs;
use crate::{
    progress::styled,
    streams::{say, say_as_is, tell_as_is},
};

/// This program as the child process that runs numerics cases.
fn runner() -> Result<Runner> {
    Ok(Runner { program: env::current_exe()?, arguments: vec!["run-cases".into()] })
}

/// The command with which the user starts this program.
fn program() -> &'static str {
    let by_cargo = env::var("CARGO_PKG_NAME").is_ok_and(|name| name == env!("CARGO_PKG_NAME"));
    if by_cargo { "cargo xtask" } else { "kernel-matrix" }
}

/// `report` in one format. `folder` is where its logs are.
fn render(report: &Report, format: Format, folder: &Path) -> String {
    format.render(report, &|cell| out_dir::read_log(cell, folder))
}

fn write(report: &Report, formats: &[Format], out: &Path) -> Result<()> {
    formats
        .iter()
        .try_for_each(|&format| out_dir::write(out, format.file(), render(report, format, out)))
}

/// Writes a report into `out` in every format, and leaves standard output alone.
fn save(report: &Report, out: &Path) -> Result<()> {
    write(report, &Format::ALL, out)?;
    github::announce(report, tell_as_is);
    Ok(())
}

/// Shows a report, saves it in `out`, and gives its verdict.
fn publish(report: &Report, out: &Path, summary: SummaryArgs) -> Result<Verdict> {
    publish_as(report, &Format::ALL, out, summary)
}

fn publish_as(
    report: &Report,
    formats: &[Format],
    out: &Path,
    summary: SummaryArgs,
) -> Result<Verdict> {
    say(&styled(&stdout(), &format!("\n{}", summary.of(report))));
    write(report, formats, out)?;
    github::announce(report, say_as_is);
    for (label, format) in [("report", Format::Json), ("page", Format::Html)] {
        say(&text::printable(&format!("{label}: {}", out.join(format.file()).display())));
    }
    let named = (out != Path::new(DEFAULT_OUT)).then(|| out.to_string_lossy());
    let next = next_command(report, program(), named.as_deref());
    say(&styled(&stdout(), &format!("next: {next}")));
    Ok(report.verdict())
}
