//! Which proposals `review` goes through, and which answers it carries out.

use anyhow::{Result, bail, ensure};
use fs_err as fs;
use kernel_matrix_cells::{
    InputError,
    results::{CellReport, REPORT_FILE, Report, review::Pending},
};

use super::{Snapshots, is_ci};
use crate::workflows::input;

/// The proposals that a review goes through.
pub struct Queue {
    pub proposals: Vec<Pending>,
    /// How many there are, with those that were not asked for.
    pub pending: usize,
    /// Whether the run's folder holds a run of this project.
    pub has_run: bool,
    /// Whether that run proposed snapshots, though the project has no proposal.
    pub needs_import: bool,
}

#[derive(Clone, Copy)]
pub enum Answer {
    Accept,
    Reject,
    Skip,
}

pub enum Decision {
    Answered(Answer),
    /// Cells disagree with it, so it is accepted only by name.
    Disputed,
    Ask,
}

pub fn refuse_writing_in_ci() -> Result<()> {
    ensure!(!is_ci(), InputError::new("CI is set, and CI never writes snapshots"));
    Ok(())
}

/// What becomes of a proposal, given the answer for all of them and whether the user named it.
pub fn decide(proposal: &Pending, for_all: Option<Answer>, is_named: bool) -> Decision {
    match for_all {
        Some(Answer::Accept) if !proposal.dissent.is_empty() && !is_named => Decision::Disputed,
        Some(answer) => Decision::Answered(answer),
        None if is_ci() => Decision::Answered(Answer::Skip),
        None => Decision::Ask,
    }
}

impl Snapshots<'_> {
    /// The proposals that `only` names, or else all. `import` first proposes those of the run.
    pub fn queue(&self, only: &[String], import: bool) -> Result<Queue> {
        let Self { subject, out } = self;
        ensure!(
            subject.is_users,
            InputError::new("snapshots are reviewed in a project's own folder")
        );
        let file = out.join(REPORT_FILE);
        let mut run = None;
        if import || file.exists() {
            run =
                Some(input::read(&file, Report::parse)?).filter(|run| run.subject == subject.name);
        }
        let cells: &[CellReport] = run.as_ref().map_or(&[], |run| &run.cells);
        if import {
            let foreign = format!("{} is not a run of {}", file.display(), subject.name);
            ensure!(run.is_some(), InputError(foreign));
            self.propose(cells)?;
        }

        let mut proposals = self.pending(cells)?;
        if let Some(name) = only.iter().find(|name| !proposals.iter().any(|p| is_named(p, name))) {
            bail!(InputError(format!("no snapshot `{name}` is pending")));
        }
        let pending = proposals.len();
        proposals.retain(|p| only.is_empty() || only.iter().any(|name| is_named(p, name)));
        let has_proposed = cells.iter().any(|cell| !cell.pending_snapshots.is_empty());
        Ok(Queue {
            proposals,
            pending,
            has_run: run.is_some(),
            needs_import: pending == 0 && has_proposed,
        })
    }

    /// Carries out `answer`, and returns what was done: a damaged proposal is never accepted.
    pub fn resolve(&self, proposal: &Pending, answer: Answer) -> Result<Answer> {
        let file = proposal.file.as_ref();
        match answer {
            Answer::Accept if proposal.damage.is_some() => return Ok(Answer::Skip),
            Answer::Accept => fs::rename(self.pending_path(file), self.path(file))?,
            Answer::Reject => fs::remove_file(self.pending_path(file))?,
            Answer::Skip => {}
        }
        Ok(answer)
    }
}

fn is_named(proposal: &Pending, name: &str) -> bool {
    let name = name.trim_end_matches(".new").trim_end_matches(".snap");
    let own = proposal.file.trim_end_matches(".snap");
    own == name || own.ends_with(&format!("/{name}")) || name.ends_with(&format!("/{own}"))
}
