//! The one command that the user talks to. It has this program's streams and process group, so the
//! terminal treats it as if the user had started it.

use std::{
    os::unix::process::ExitStatusExt,
    process::Command,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

use super::{Exit, PAUSE, interrupted, unless_interrupted};

/// The time that it gets to end by itself, once this program has been told to end.
const GRACE: Duration = Duration::from_secs(2);

/// It is never cleared, since a signal may be noticed only after the command has ended by it.
static STARTED: AtomicBool = AtomicBool::new(false);

/// Whether Ctrl-C is meant for such a command, and not for this program.
pub fn has_foreground_command() -> bool {
    STARTED.load(Ordering::SeqCst)
}

/// Runs a command with no time limit, and keeps calling `meanwhile` until it has ended.
pub(crate) fn run_in_foreground(
    command: &mut Command,
    meanwhile: &mut dyn FnMut(),
) -> Result<Exit> {
    unless_interrupted()?;
    STARTED.store(true, Ordering::SeqCst);
    let child = command.spawn();
    let mut child =
        child.with_context(|| format!("cannot start {}", command.get_program().display()))?;
    let mut asked: Option<Instant> = None;
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        match asked {
            Some(since) if since.elapsed() > GRACE => child.kill()?,
            None if interrupted() => {
                // An interactive shell ignores SIGTERM, and passes this on to its jobs.
                kill_process(Pid::from_child(&child), Signal::HUP)?;
                asked = Some(Instant::now());
            }
            _ => {}
        }
        meanwhile();
        thread::sleep(PAUSE);
    };
    Ok(status.code().map_or(Exit::Signal(status.signal().unwrap_or(0)), Exit::Code))
}
