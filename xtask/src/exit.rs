//! How the program ends.

use std::{process::ExitCode, thread};

use anyhow::Result;
use kernel_matrix_cells::InputError;
use kernel_matrix_reports::{Verdict, text};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    iterator::Signals,
};

pub(crate) const HELP: &str = "Exit codes:
  0  everything checked is as expected
  1  a breakage, or an expected failure that passed
  2  wrong usage or configuration
  3  something could not be checked, a shard is amiss, or nothing was selected";

pub(crate) fn code(outcome: Result<Verdict>) -> ExitCode {
    ExitCode::from(match outcome {
        Ok(Verdict::AsExpected) => 0,
        Ok(Verdict::Broken) => 1,
        Ok(Verdict::Incomplete) => 3,
        Err(error) => {
            eprintln!("{}", text::printable(&format!("error: {error:#}")));
            if error.is::<InputError>() { 2 } else { 3 }
        }
    })
}

/// Children run in process groups of their own, which Ctrl-C does not reach.
pub(crate) fn end_children_on_signal() -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
    thread::spawn(move || {
        if let Some(signal) = signals.forever().next() {
            kernel_matrix_harness::end_children();
            std::process::exit(128 + signal);
        }
    });
    Ok(())
}
