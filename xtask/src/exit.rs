//! How the program ends.

use std::{
    process::ExitCode,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU8, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use kernel_matrix_cells::{InputError, results::Verdict};
use kernel_matrix_harness::without_credentials;
use kernel_matrix_reports::text;
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ},
    iterator::Signals,
    low_level::emulate_default_handler,
};

use crate::streams;

pub(crate) const HELP: &str = "Exit codes:
  0  everything checked is as expected
  1  a breakage, or an expected failure that passed
  2  wrong usage or configuration
  3  something could not be checked or written, a shard is amiss, or nothing was selected
  128+N  interrupted by signal N";

/// The signal that interrupted the program, or zero.
static SIGNAL: AtomicU8 = AtomicU8::new(0);
/// Whether the command has results to save after a signal.
static WINDS_DOWN: AtomicBool = AtomicBool::new(false);
/// `timeout` and some CI runners send a signal twice: to the process, and to its group.
const ECHO: Duration = Duration::from_millis(100);

/// How a command of this program ended.
pub(crate) enum Ending {
    Verdict(Verdict),
    /// The exit code of the user's own command.
    Code(u8),
}

pub(crate) fn code(outcome: Result<Ending>) -> ExitCode {
    let tell = |line: &str| streams::tell(&text::printable(line));
    let signal = SIGNAL.load(Ordering::SeqCst);
    let mut code = match outcome {
        Ok(Ending::Code(code)) => code,
        Ok(_) if signal != 0 => {
            tell("interrupted: only what was finished by then has been checked");
            3
        }
        Ok(Ending::Verdict(Verdict::AsExpected)) => 0,
        Ok(Ending::Verdict(Verdict::Broken)) => 1,
        Ok(Ending::Verdict(Verdict::Incomplete)) => 3,
        Err(error) => {
            tell(&without_credentials(&format!("error: {error:#}")));
            if error.is::<InputError>() { 2 } else { 3 }
        }
    };
    if let Some(error) = streams::loss() {
        tell(&format!("error: cannot write to standard output: {error}"));
        if code == 0 {
            code = 3;
        }
    }
    ExitCode::from(if signal == 0 { code } else { 128 + signal })
}

/// From now on a first signal only interrupts the work, so that the command can save what it has.
pub(crate) fn wind_down_on_signal() {
    WINDS_DOWN.store(true, Ordering::SeqCst);
}

/// Leaves Ctrl-\ to the command of `run`, once that has the terminal.
pub(crate) fn leave_quit_to_foreground_command() -> Result<()> {
    let mut signals = Signals::new([SIGQUIT])?;
    thread::spawn(move || {
        for signal in signals.forever() {
            if !kernel_matrix_harness::has_foreground_command() {
                let _ = emulate_default_handler(signal);
            }
        }
    });
    Ok(())
}

/// Children run in process groups of their own, which Ctrl-C does not reach.
pub(crate) fn end_children_on_signal() -> Result<()> {
    let hang_up = (!under_nohup()).then_some(SIGHUP);
    let mut signals = Signals::new([SIGINT, SIGTERM].into_iter().chain(hang_up))?;
    thread::spawn(move || {
        let mut first = None;
        for signal in signals.forever() {
            if signal == SIGINT && kernel_matrix_harness::has_foreground_command() {
                continue;
            }
            SIGNAL.store(signal as u8, Ordering::SeqCst);
            kernel_matrix_harness::interrupt();
            let again = first.get_or_insert_with(Instant::now).elapsed() > ECHO;
            if again || !WINDS_DOWN.load(Ordering::SeqCst) {
                std::process::exit(128 + signal);
            }
        }
    });
    // Beyond a limit on the size of files, a write then fails, and the program can say so.
    signal_hook::flag::register(SIGXFSZ, Arc::default())?;
    Ok(())
}

fn under_nohup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = ignored.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    ignored.is_some_and(|mask| mask & (1 << (SIGHUP - 1)) != 0)
}
