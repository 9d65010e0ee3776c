//! The process groups that are running, and the two ways in which all of them end: an interrupt,
//! and the death of this process.

use std::{
    collections::HashSet,
    io::Write,
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    sync::{
        LazyLock, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Context, Result, ensure};
use rustix::process::{DumpableBehavior, Pid, Signal, kill_process_group, set_dumpable_behavior};

/// Reads lists of groups, and ends those of the last when its input closes, as after `kill -9`.
const WARDEN: &str = r#"trap '' HUP INT TERM
while read -r line; do groups=$line; done
for group in $groups; do kill -s KILL -- "-$group"; done"#;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
struct Running {
    groups: HashSet<Pid>,
    warden: Option<Child>,
}

/// Ends every child. Running and later commands, and waits, give the error `interrupted`.
pub fn interrupt() {
    INTERRUPTED.store(true, Ordering::SeqCst);
    running().groups.iter().copied().for_each(kill);
}

pub fn interrupted() -> bool {
    INTERRUPTED.load(Ordering::SeqCst)
}

pub(crate) fn unless_interrupted() -> Result<()> {
    ensure!(!interrupted(), "interrupted");
    Ok(())
}

/// Starts a command that leads a process group.
pub(super) fn start(command: &mut Command) -> Result<Child> {
    let mut running = running();
    unless_interrupted()?;
    if running.warden.is_none() {
        // Otherwise a child could read the user's environment in /proc/PPID/environ.
        set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
        let mut warden = Command::new("/bin/sh");
        warden.args(["-c", WARDEN]).env_clear().current_dir("/").process_group(0);
        warden.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        running.warden = Some(warden.spawn().context("cannot start /bin/sh")?);
    }
    let child = command.spawn();
    let child =
        child.with_context(|| format!("cannot start {}", command.get_program().display()))?;
    running.groups.insert(Pid::from_child(&child));
    running.tell_warden();
    Ok(child)
}

/// Ends what is left of a group.
pub(super) fn end(group: Pid) {
    kill(group);
    let mut running = running();
    running.groups.remove(&group);
    running.tell_warden();
}

impl Running {
    fn tell_warden(&mut self) {
        let groups: Vec<_> = self.groups.iter().map(|id| id.as_raw_nonzero().to_string()).collect();
        if let Some(input) = self.warden.as_mut().and_then(|warden| warden.stdin.as_mut()) {
            // A run does not depend on its warden.
            let _ = input.write_all((groups.join(" ") + "\n").as_bytes());
        }
    }
}

fn kill(group: Pid) {
    // This fails only when the group is already empty.
    let _ = kill_process_group(group, Signal::KILL);
}

fn running() -> MutexGuard<'static, Running> {
    static RUNNING: LazyLock<Mutex<Running>> = LazyLock::new(Mutex::default);
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}
