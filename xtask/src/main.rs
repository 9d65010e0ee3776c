//! The command line of kernel-matrix.

// These macros panic when their stream is gone; `streams` does not.
#![deny(clippy::print_stderr, clippy::print_stdout)]

mod commands;
mod exit;
mod help;
mod progress;
mod streams;

use std::process::ExitCode;

use anyhow::Result;
use clap::{FromArgMatches, Parser, Subcommand};
use kernel_matrix_cells::results::Verdict;
use kernel_matrix_harness::{SHIM_COMMAND, contain, run_shim};

use crate::commands::{
    bench, blame, bundle, cache, codegen, completions, doctor, feedstock, fix, init, matrix, merge,
    plan, report, review, run, run_cases, schema, time_kernels, toolchains,
};
use crate::exit::Ending;

/// Compiles GPU kernels against real CUDA, ROCm, PyTorch and gcc versions, with no GPU.
#[derive(Parser)]
#[command(name = "kernel-matrix", version, after_help = format!("{}\n\n{}", exit::HELP, help::EXAMPLE))]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Matrix(matrix::Args),
    Run(run::Args),
    Blame(blame::Args),
    Fix(fix::Args),
    Feedstock(feedstock::Args),
    Review(review::Args),
    Init(init::Args),
    Plan(plan::Args),
    Report(report::Args),
    Bundle(bundle::Args),
    Merge(merge::Args),
    Bench(bench::Args),
    Toolchains(toolchains::Args),
    Cache(cache::Args),
    Doctor(doctor::Args),
    Completions(completions::Args),
    Schema(schema::Args),
    Codegen(codegen::Args),
    #[command(hide = true)]
    RunCases(run_cases::Args),
    #[command(hide = true)]
    TimeKernels(time_kernels::Args),
}

fn main() -> ExitCode {
    // A build starts this once for each call of a compiler, so it does nothing else first.
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    if arguments.first().is_some_and(|first| first == SHIM_COMMAND) {
        return match run_shim(&arguments[1..]) {
            Ok(code) => ExitCode::from(u8::try_from(code).unwrap_or(u8::MAX)),
            Err(error) => exit::code(Err(error)),
        };
    }
    let matches = help::command_line().try_get_matches();
    let command = match matches.and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => cli.command,
        Err(error) if error.use_stderr() => error.exit(),
        Err(help) => {
            streams::record(help.print());
            return exit::code(Ok(Ending::Verdict(Verdict::AsExpected)));
        }
    };
    exit::code(exit::end_children_on_signal().and_then(|()| contain(|| run(command))?))
}

fn run(command: Command) -> Result<Ending> {
    let verdict = match command {
        Command::Run(args) => return run::run(args),
        Command::Matrix(args) => matrix::run(args),
        Command::Blame(args) => blame::run(args),
        Command::Fix(args) => fix::run(args),
        Command::Feedstock(args) => feedstock::run(args),
        Command::Plan(args) => plan::run(args),
        Command::Report(args) => report::run(args),
        Command::Review(args) => review::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Init(args) => init::run(args),
        Command::Bundle(args) => bundle::run(args),
        Command::Merge(args) => merge::run(args),
        Command::Toolchains(args) => toolchains::run(args),
        Command::Cache(args) => cache::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Completions(args) => completions::run(args),
        Command::Schema(args) => schema::run(args),
        Command::Codegen(args) => codegen::run(args),
        Command::TimeKernels(args) => time_kernels::run(args),
        Command::RunCases(args) => run_cases::run(args),
    };
    verdict.map(Ending::Verdict)
}
