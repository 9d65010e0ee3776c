use std::{io::stdin, path::PathBuf};

use anyhow::Result;
use kernel_matrix_cells::results::{Verdict, review::Pending};
use kernel_matrix_harness::{
    Home, Store, Subject,
    review::{Answer, Decision, Snapshots, decide, refuse_writing_in_ci},
};
use kernel_matrix_reports::text;

use super::{DEFAULT_OUT, say};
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

pub(crate) fn run(args: Args) -> Result<Verdict> {
    if args.accept || args.reject || args.import || args.delete_stale {
        refuse_writing_in_ci()?;
    }
    let subject = Subject::open(
        args.subject.as_deref(),
        &Store::new(Home::from_env()?, progress::observer()),
    )?;
    let snapshots = Snapshots::new(&subject, &args.out);
    let queue = snapshots.queue(&args.only, args.import)?;
    if !queue.has_run && !queue.proposals.is_empty() {
        say(&format!(
            "{} holds no run of this project, so no cell is compared; see --out",
            args.out.display()
        ));
    }
    if queue.needs_import {
        say("To see the last run's proposals again, or those of a run in CI, add --import.");
    }

    let mut left = queue.pending;
    for (index, proposal) in queue.proposals.iter().enumerate() {
        say(&format!("\n[{}/{}] {}", index + 1, queue.proposals.len(), text::proposal(proposal)));
        match snapshots.resolve(proposal, args.answer(proposal)?)? {
            Answer::Accept => say("accepted"),
            Answer::Reject => say("rejected"),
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
        let flag = match (self.accept, self.reject, self.skip) {
            (true, _, _) => Some(Answer::Accept),
            (_, true, _) => Some(Answer::Reject),
            (_, _, true) => Some(Answer::Skip),
            _ => None,
        };
        match decide(proposal, flag, !self.only.is_empty()) {
            Decision::Answered(answer) => Ok(answer),
            Decision::Disputed => {
                say("skipped, since cells disagree; name it with --only to accept it");
                Ok(Answer::Skip)
            }
            Decision::Ask => ask(),
        }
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
