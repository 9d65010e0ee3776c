use std::{io::stdin, path::PathBuf};

use anyhow::{Result, ensure};
use kernel_matrix_cells::{
    InputError,
    results::{REPORT_FILE, Report, Verdict, review::Pending},
};
use kernel_matrix_harness::{
    Home, Store, Subject,
    review::{Snapshots, is_ci},
};

use super::{DEFAULT_OUT, read, say};
use crate::{progress, streams::tell_as_is};

/// Show each snapshot that a run proposed, and accept, reject or skip it
#[derive(clap::Args)]
#[command(after_help = "It exits with 1 while a proposal is left.

Example:
  kernel-matrix review
  kernel-matrix review --accept --only softmax-f32")]
pub(crate) struct Args {
    /// The project's folder [default: the project in the current folder]
    subject: Option<String>,
    /// Accept without asking; one that a cell disagrees with must be named with --only
    #[arg(long, group = "answer")]
    accept: bool,
    /// Reject without asking
    #[arg(long, group = "answer")]
    reject: bool,
    /// Only show them
    #[arg(long, group = "answer")]
    skip: bool,
    /// A snapshot's name or path; may be repeated
    #[arg(long, value_name = "SNAPSHOT")]
    only: Vec<String>,
    /// Remove the snapshots that nothing uses
    #[arg(long)]
    delete_stale: bool,
    /// First propose the snapshots of the run in --out, such as one downloaded from CI
    #[arg(long)]
    import: bool,
    /// The folder of the run, which tells which cells agree
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    out: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
enum Answer {
    Accept,
    Reject,
    Skip,
}

pub(crate) fn run(args: Args) -> Result<Verdict> {
    let writes = args.accept || args.reject || args.import || args.delete_stale;
    ensure!(!(writes && is_ci()), InputError::new("CI is set, and CI never writes snapshots"));
    let subject = Subject::open(
        args.subject.as_deref(),
        &Store::new(Home::from_env()?, progress::observer()),
    )?;
    ensure!(subject.is_users, InputError::new("snapshots are reviewed in a project's own folder"));
    let snapshots = Snapshots::new(&subject, &args.out);

    let file = args.out.join(REPORT_FILE);
    let report = (args.import || file.exists()).then(|| read(&file, Report::parse)).transpose()?;
    let cells = report.filter(|report| report.subject == subject.name).map(|report| report.cells);
    if args.import {
        let foreign = || InputError(format!("{} is not a run of {}", file.display(), subject.name));
        snapshots.propose(cells.as_ref().ok_or_else(foreign)?)?;
    }
    let mut pending = snapshots.pending(cells.as_deref().unwrap_or_default())?;
    if let Some(name) = args.only.iter().find(|name| !pending.iter().any(|p| is_named(p, name))) {
        return Err(InputError(format!("no snapshot `{name}` is pending")).into());
    }
    let mut left = pending.len();
    pending.retain(|p| args.only.is_empty() || args.only.iter().any(|name| is_named(p, name)));
    if cells.is_none() && !pending.is_empty() {
        say(&format!(
            "{} holds no run of this project, so no cell is compared; see --out",
            args.out.display()
        ));
    }

    if left == 0 && cells.iter().flatten().any(|cell| !cell.pending_snapshots.is_empty()) {
        say("To see the last run's proposals again, or those of a run in CI, add --import.");
    }

    for (index, proposal) in pending.iter().enumerate() {
        say(&format!("\n[{}/{}] {proposal}", index + 1, pending.len()));
        match args.answer(proposal)? {
            Answer::Accept => snapshots.accept(&proposal.file).inspect(|()| say("accepted"))?,
            Answer::Reject => snapshots.reject(&proposal.file).inspect(|()| say("rejected"))?,
            Answer::Skip => continue,
        }
        left -= 1;
    }
    for file in snapshots.stale() {
        if args.delete_stale {
            snapshots.delete(&file)?;
        }
        let fate = if args.delete_stale { "removed" } else { "--delete-stale removes it" };
        say(&format!("stale: {} ({fate})", file.display()));
    }
    say(&format!("\npending snapshots: {left}"));
    Ok(if left == 0 { Verdict::AsExpected } else { Verdict::Broken })
}

impl Args {
    fn answer(&self, proposal: &Pending) -> Result<Answer> {
        let answer = match (self.accept, self.reject) {
            (true, _) if !proposal.dissent.is_empty() && self.only.is_empty() => {
                say("skipped, since cells disagree; name it with --only to accept it");
                Answer::Skip
            }
            (true, _) => Answer::Accept,
            (_, true) => Answer::Reject,
            _ if self.skip || is_ci() => Answer::Skip,
            _ => ask()?,
        };
        Ok(if answer == Answer::Accept && proposal.damage.is_some() {
            Answer::Skip
        } else {
            answer
        })
    }
}

/// At the end of the input, it skips.
fn ask() -> Result<Answer> {
    loop {
        tell_as_is("accept, reject or skip? [a/r/S] ");
        let mut line = String::new();
        stdin().read_line(&mut line)?;
        match line.trim().to_lowercase().as_str() {
            "a" | "accept" => return Ok(Answer::Accept),
            "r" | "reject" => return Ok(Answer::Reject),
            "" | "s" | "skip" => return Ok(Answer::Skip),
            _ => {}
        }
    }
}

fn is_named(proposal: &Pending, name: &str) -> bool {
    let name = name.trim_end_matches(".new").trim_end_matches(".snap");
    let own = proposal.file.trim_end_matches(".snap");
    own == name || own.ends_with(&format!("/{name}")) || name.ends_with(&format!("/{own}"))
}
