use std::{io::Write, path::PathBuf};

use anyhow::{Result, ensure};
use kernel_matrix_cells::InputError;
use kernel_matrix_harness::{Attempt, fix, write_atomically};
use kernel_matrix_reports::{Report, Status, Verdict, text};

use super::{
    save,
    selection::{LIST_HELP, Selected, Selection},
};

/// Write a patch for known kinds of breakage, proven on the selected cells
///
/// The patch goes to standard output, for `patch -p1`. The exit code is 0 if it leaves no failure.
#[derive(clap::Args)]
#[command(after_help = format!("{LIST_HELP}\n\nExample:\n  kernel-matrix fix my-extension --torch 2.5,latest --patch fix.patch"))]
pub(crate) struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Write the patch to this file
    #[arg(long, value_name = "FILE")]
    patch: Option<PathBuf>,
    /// Change the subject's files
    #[arg(long, conflicts_with = "patch")]
    write: bool,
}

pub(crate) fn run(args: Args) -> Result<Verdict> {
    args.selection.run(|Selected { subject, session, cells, .. }| {
        ensure!(subject.is_users || !args.write, InputError::new("--write needs a folder; use --patch"));
        let Attempt { before, rules, after, patch } = fix(session, subject, cells)?;
        let before = Report::new(subject.name.clone(), before);
        let after = after.map(|cells| Report::new(subject.name.clone(), cells));
        // The report is always that of the subject's files as they now stand.
        save(&before, &args.selection.out)?;
        eprintln!("\n{}", text::summary(&before));
        for rule in rules {
            eprintln!("{}: {}\n", rule.name, rule.explanation);
        }

        let (Some(patch), Some(after)) = (patch, &after) else {
            match after {
                Some(after) => eprintln!("No patch is offered. With the edits tried:\n\n{}", text::summary(&after)),
                None if before.has_unexpected_failure() => eprintln!("No patch is offered: no rule mends this."),
                None => eprintln!("There is nothing to fix."),
            }
            return Ok(before.verdict());
        };
        let passed = after.cells.iter().filter(|cell| cell.status == Status::Pass).count();
        eprintln!("Proven: with the patch, every cell that failed or passed before passes ({passed} in all).");
        match &args.patch {
            Some(file) => {
                write_atomically(file, patch.diff())?;
                eprintln!("Apply it in the subject's folder with: patch -p1 < {}", file.display());
            }
            None => std::io::stdout().write_all(&patch.diff())?,
        }
        if args.write {
            patch.write(subject)?;
            save(after, &args.selection.out)?;
        }
        Ok(after.verdict())
    })
}
