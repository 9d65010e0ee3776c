//! Child processes: each has a time limit, and takes its own children with it when it ends.

mod children;
mod foreground;
mod room;

use std::{
    fmt,
    fs::File,
    io::{BufRead, BufReader, Read, Seek, SeekFrom},
    os::unix::{
        fs::FileExt,
        process::{CommandExt, ExitStatusExt},
    },
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail};
use kernel_matrix_scan::contains;
use rustix::process::{Pid, Signal};

pub(crate) use self::{children::unless_interrupted, foreground::run_in_foreground};
pub use self::{
    children::{interrupt, interrupted},
    foreground::has_foreground_command,
};
use crate::sys::panics::contain;

/// Of longer output, this much of the start and of the end is kept, and the errors between.
const KEPT_BYTES: u64 = 4 << 20;
const LONGEST_LINE: u64 = 4096;
/// A command that prints more than this is stopped.
pub(crate) const MOST_BYTES: u64 = 512 << 20;
/// The longest that a wait goes without looking whether it is over.
pub(crate) const PAUSE: Duration = Duration::from_millis(15);
/// The time limit of the harness's own helpers, such as pip.
pub(crate) const HELPER_LIMIT: Duration = Duration::from_secs(3600);

/// How a command ended by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    /// What a shell would report.
    pub(crate) fn shell_code(self) -> i32 {
        match self {
            Self::Code(code) => code,
            Self::Signal(signal) => 128 + signal,
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Code(code) => write!(f, "exited with {code}"),
            Self::Signal(signal) if signal == Signal::KILL.as_raw() => {
                write!(f, "was killed by signal {signal}, as happens when memory runs out")
            }
            Self::Signal(signal) => write!(f, "was ended by signal {signal}"),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Finished {
    pub(crate) exit: Exit,
    /// Standard output and standard error, as they were interleaved.
    pub(crate) output: String,
}

impl Finished {
    pub(crate) fn succeeded(&self) -> bool {
        self.exit == Exit::Code(0)
    }

    /// The last lines of the output, and how the command ended if they cannot tell.
    pub(crate) fn tail(&self) -> String {
        let lines: Vec<_> = self.output.lines().filter(|line| !line.trim().is_empty()).collect();
        let tail = lines[lines.len().saturating_sub(6)..].join("\n");
        match self.exit {
            exit if tail.is_empty() => format!("it printed nothing and {exit}"),
            exit @ Exit::Signal(_) => format!("it {exit}. Its last lines were:\n{tail}"),
            Exit::Code(_) => tail,
        }
    }

    /// The output of a command that has to work.
    pub(crate) fn checked(self) -> Result<String> {
        if self.succeeded() { Ok(self.output) } else { Err(anyhow!(self.tail())) }
    }
}

/// Runs a command to its end. Exceeding `limit` is an error.
pub(crate) fn run(command: &mut Command, limit: Duration) -> Result<Finished> {
    watch(command, limit, &mut |_| {})
}

/// As [`run`], and shows `on_output` the end of the output whenever that has grown.
pub(crate) fn watch(
    command: &mut Command,
    limit: Duration,
    on_output: &mut dyn FnMut(&str),
) -> Result<Finished> {
    supervise(command, limit, on_output, &mut |_| Ok(()))
}

/// As [`watch`], and keeps asking `guard` about the command's process group. Its error stops that.
pub(crate) fn supervise(
    command: &mut Command,
    limit: Duration,
    on_output: &mut dyn FnMut(&str),
    guard: &mut dyn FnMut(Pid) -> Result<()>,
) -> Result<Finished> {
    // A confined command can open /dev/stderr only if that lies where it may write.
    let own = command.get_envs().find(|(name, _)| *name == "TMPDIR").and_then(|(_, at)| at);
    let log = own.and_then(|at| tempfile::tempfile_in(at).ok()).map_or_else(tempfile::tempfile, Ok);
    let log = log.context("cannot make a temporary file")?;
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?).process_group(0);
    let mut child = children::start(command)?;
    let group = Pid::from_child(&child);

    let (started, mut seen) = (Instant::now(), 0);
    let wait = || loop {
        if let Some(status) = child.try_wait()? {
            return anyhow::Ok(status);
        }
        guard(group)?;
        let size = log.metadata()?.len();
        if started.elapsed() > limit {
            bail!("it was stopped at the time limit of {} s", limit.as_secs());
        } else if size > MOST_BYTES {
            bail!("it was stopped after printing more than {} MiB", MOST_BYTES >> 20);
        } else if size != seen {
            seen = size;
            on_output(&read(&log, size.saturating_sub(1024), size)?);
        }
        // A short command is not kept waiting, and a long one is seldom asked.
        thread::sleep((started.elapsed() / 8).clamp(Duration::from_millis(1), PAUSE));
    };
    let status = contain(wait);
    children::end(group);
    child.wait()?;
    unless_interrupted()?;
    let status = status??;
    room::check(&log, command.get_current_dir(), status.success())?;

    let size = log.metadata()?.len();
    let output = if size > 2 * KEPT_BYTES {
        let errors = errors_between(&log, KEPT_BYTES, size - KEPT_BYTES)?;
        read(&log, 0, KEPT_BYTES)? + "\n[...]\n" + &errors + &read(&log, size - KEPT_BYTES, size)?
    } else {
        read(&log, 0, size)?
    };
    let exit = status.code().map_or(Exit::Signal(status.signal().unwrap_or(0)), Exit::Code);
    Ok(Finished { exit, output })
}

/// The errors in a part of some output that is not kept whole, each with the lines that follow it.
fn errors_between(mut file: &File, from: u64, to: u64) -> Result<String> {
    const FOLLOWING: usize = 3;
    // The lines that the cuts go through count too.
    let (from, to) = (from - LONGEST_LINE, to + LONGEST_LINE);
    file.seek(SeekFrom::Start(from))?;
    let (mut errors, mut wanted) = (String::new(), 0);
    for line in BufReader::new(file.take(to - from)).split(b'\n').skip(1) {
        let line = line?;
        let signs: [&[u8]; 4] = [b"error: ", b"error #", b"undefined reference", b"fatal "];
        if !line.starts_with(b" ") && signs.iter().any(|sign| contains(&line, sign)) {
            wanted = 1 + FOLLOWING;
        }
        if wanted > 0 && ((errors.len() + line.len()) as u64) < KEPT_BYTES / 4 {
            wanted -= 1;
            errors.extend([&String::from_utf8_lossy(&line), "\n"]);
        }
    }
    Ok(if errors.is_empty() { errors } else { errors + "[...]\n" })
}

fn read(file: &File, from: u64, to: u64) -> Result<String> {
    let mut bytes = vec![0; usize::try_from(to - from)?];
    file.read_exact_at(&mut bytes, from)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Words as one line that a POSIX shell splits into the same words.
pub(crate) fn shell_line<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-+=.,:/@".contains(c);
    let quote = |word: &str| match !word.is_empty() && word.chars().all(plain) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    };
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sh(script: &str, limit: Duration) -> Result<Finished> {
        run(Command::new("sh").args(["-c", script]), limit)
    }

    #[test]
    fn output_and_exit_are_kept_even_when_not_utf8() {
        let finished = sh(r"printf 'a\377'; printf b >&2; exit 3", HELPER_LIMIT).unwrap();
        assert_eq!((finished.exit, finished.output.as_str()), (Exit::Code(3), "a\u{fffd}b"));
        assert_eq!(sh("kill -9 $$", HELPER_LIMIT).unwrap().exit, Exit::Signal(9));
    }

    #[test]
    fn a_command_that_hangs_is_an_error() {
        let error = sh("sleep 600", Duration::from_millis(50)).err().unwrap();
        assert!(error.to_string().contains("time limit"), "{error}");
    }

    #[test]
    fn a_bug_in_watching_a_command_ends_the_command() {
        let mut watched = None;
        let mut guard = |group| {
            watched = Some(group);
            panic!("a slip")
        };
        let ended =
            supervise(Command::new("sleep").arg("600"), HELPER_LIMIT, &mut |_| {}, &mut guard);
        assert!(ended.err().unwrap().to_string().ends_with("a bug in it: a slip"));
        assert!(rustix::process::test_kill_process_group(watched.unwrap()).is_err());
    }

    #[test]
    fn of_long_output_the_start_and_the_end_are_kept() {
        let script = "echo first; head -c 20000000 /dev/zero; echo last";
        let output = sh(script, HELPER_LIMIT).unwrap().output;
        assert!(output.starts_with("first") && output.ends_with("last\n"));
        assert_eq!(output.len(), (8 << 20) + "\n[...]\n".len());
    }

    #[test]
    fn a_shell_reads_quoted_words_back() {
        let words = ["a b", "it's", "$(false)", "", "é;*"];
        let finished = sh(&format!("printf '[%s]' {}", shell_line(words)), HELPER_LIMIT).unwrap();
        assert_eq!(finished.output, "[a b][it's][$(false)][][é;*]");
    }
}
