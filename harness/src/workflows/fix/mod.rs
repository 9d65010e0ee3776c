//! `fix`: edits a copy of the subject, and proves the result on the matrix.

mod guesses;
mod hints;
mod patch;
mod rules;
mod source;
mod tree;
mod write;

use anyhow::Result;
use kernel_matrix_cells::{
    CONFIG_FILE, Cell, Config, pyproject,
    results::{CellReport, Diagnostic, Status, failure_groups},
};

pub(super) use self::rules::releases_behind;
pub use self::{guesses::Guess, patch::Patch, rules::Rule};
use self::{hints::Hint, tree::Tree};
use super::out_dir;
use crate::{session::Session, subject::Subject, sys::process};

/// One error often hides the next, so a copy is edited and built up to this many times.
const MOST_ROUNDS: usize = 12;

/// What trying to fix a subject came to.
pub struct Attempt {
    /// The cells without any edit.
    pub before: Vec<CellReport>,
    /// The rules that edited or explained something.
    pub rules: Vec<&'static Rule>,
    /// The latest result of each cell with the edits, if any edit was made.
    pub after: Option<Vec<CellReport>>,
    /// There only if every cell that failed passes with it, and every cell that passed still does.
    pub patch: Option<Patch>,
}

/// Where no patch is proven, this also gives a partial one, if there are edits that remove an error
/// and break no cell. `after` is then of that patch.
pub fn fix(
    session: &Session<'_>,
    subject: &Subject,
    cells: &[Cell],
    errors_only: bool,
) -> Result<(Attempt, Option<Patch>)> {
    let recheck = |patch: &Patch, indices: &[usize]| {
        let mut patched = subject.clone();
        patched.edits =
            patch.files.iter().map(|(file, [_, new])| (file.clone(), new.clone())).collect();
        let edited = |name| patched.edits.get(&subject.project.join(name));
        let own = edited(CONFIG_FILE).map(|text| Config::parse(&String::from_utf8_lossy(text)));
        let shared =
            edited(pyproject::FILE).map(|text| pyproject::parse(&String::from_utf8_lossy(text)));
        if let Some(config) = own.or(shared) {
            patched.config.targets = config?.targets;
        }
        let chosen: Vec<_> = indices.iter().map(|index| cells[*index].clone()).collect();
        Ok(session.check(&patched, &chosen))
    };
    let search = Search::new(session, subject, session.check(subject, cells), &recheck)?;
    let mut draft = search.best(errors_only)?;
    let mut partial = None;
    if !draft.patch.files.is_empty() && !search.passes(&draft) && !process::interrupted() {
        let mut unbuilt = search.at_stake.clone();
        unbuilt.retain(|index| !draft.fresh.contains(index));
        search.build(&mut draft, &unbuilt)?;
        if search.is_progress(&draft) {
            partial = Some(draft.patch.clone());
        }
    }
    Ok((search.conclude(draft), partial))
}

/// Checks the cells with these indices again, with a patch.
type Recheck<'a> = &'a dyn Fn(&Patch, &[usize]) -> Result<Vec<CellReport>>;

/// Edits the files of `subject` as the results in `before` call for.
pub(crate) fn fix_with(
    session: &Session<'_>,
    subject: &Subject,
    before: Vec<CellReport>,
    recheck: Recheck<'_>,
    errors_only: bool,
) -> Result<Attempt> {
    let search = Search::new(session, subject, before, recheck)?;
    let draft = search.best(errors_only)?;
    Ok(search.conclude(draft))
}

struct Search<'a> {
    session: &'a Session<'a>,
    recheck: Recheck<'a>,
    /// The subject as it is.
    start: Draft,
    /// The cells that have to pass.
    at_stake: Vec<usize>,
}

/// The subject with some edits, and what is known of it.
#[derive(Clone)]
struct Draft {
    tree: Tree,
    patch: Patch,
    rules: Vec<&'static Rule>,
    /// The latest result of each cell.
    cells: Vec<CellReport>,
    /// The cells whose latest result, and so whose line numbers, are those of the present edits.
    fresh: Vec<usize>,
    /// From the logs of those cells, which the next build overwrites.
    hints: Vec<Hint>,
}

impl<'a> Search<'a> {
    fn new(
        session: &'a Session<'a>,
        subject: &Subject,
        cells: Vec<CellReport>,
        recheck: Recheck<'a>,
    ) -> Result<Self> {
        let is_at_stake = |i: &usize| cells[*i].status == Status::Pass || must_be_fixed(&cells[*i]);
        let at_stake: Vec<_> = (0..cells.len()).filter(is_at_stake).collect();
        let start = Draft {
            tree: Tree::read(subject)?,
            patch: Patch::default(),
            rules: Vec::new(),
            hints: at_stake.iter().flat_map(|index| hints_of(session, &cells[*index])).collect(),
            fresh: at_stake.clone(),
            cells,
        };
        Ok(Self { session, recheck, start, at_stake })
    }

    /// Errors and warnings are tried together first, as that takes the fewest builds.
    fn best(&self, errors_only: bool) -> Result<Draft> {
        if errors_only {
            return Ok(self.improve(self.start.clone(), false)?.0);
        }
        let (whole, saw_warnings) = self.improve(self.start.clone(), true)?;
        if self.passes(&whole) || whole.patch.files.is_empty() || !saw_warnings {
            return Ok(whole);
        }
        self.session.store.notice("trying again, with deprecation warnings left alone");
        let (smallest, _) = self.improve(self.start.clone(), false)?;
        let is_no_better = self.breaks_a_cell(&smallest) || errors(&whole) <= errors(&smallest);
        if !self.passes(&smallest) && self.is_progress(&whole) && is_no_better {
            return Ok(whole);
        }
        Ok(smallest)
    }

    /// Edits and builds for as long as that helps. It also tells whether it met a deprecation.
    fn improve(&self, mut draft: Draft, with_warnings: bool) -> Result<(Draft, bool)> {
        let mut saw_warnings = false;
        // The last draft with which every cell passed, which may be the one with no edit.
        let mut passing = None;
        for round in 1..=MOST_ROUNDS {
            let passes = self.passes(&draft);
            if passes {
                passing = Some(draft.clone());
            }
            let mut messages = draft.errors();
            if with_warnings {
                saw_warnings |= !draft.deprecations().is_empty();
                messages.extend(draft.deprecations());
            }
            let mut next = draft.clone();
            let used = rules::apply(&mut next.tree, &messages);
            next.note(used);

            // A guess waits until the rules are spent, as most errors only follow from another.
            let mut guesses = Vec::new();
            if next.tree == draft.tree {
                guesses = match passes {
                    true => guesses::from_deprecations(&mut next.tree, &messages),
                    false => guesses::from_hints(&mut next.tree, &messages, &draft.hints),
                };
                // Those that explain hold whatever comes of the guesses.
                draft.rules.clone_from(&next.rules);
            }
            if next.tree == draft.tree || process::interrupted() {
                break;
            }
            if !guesses.is_empty() {
                next.note(vec![rules::guess()]);
            }
            next.patch.files = next.tree.changes_from(&self.start.tree);
            next.patch.guesses.extend(guesses.clone());

            self.session.store.notice(&format!("checking the edits (round {round})"));
            self.check(&mut next)?;
            if !guesses.is_empty() && !self.bears_out(&draft, &next) {
                self.session.store.notice("the compiler's guesses do not help, and are left out");
                break;
            }
            draft = next;
        }
        match passing {
            Some(passing) if !self.passes(&draft) => {
                self.session
                    .store
                    .notice("the last edits for warnings break a cell, and are left out");
                Ok((passing, saw_warnings))
            }
            _ => Ok((draft, saw_warnings)),
        }
    }

    /// One cell of each failure goes first; the rest are worth building only once those pass.
    fn check(&self, draft: &mut Draft) -> Result<()> {
        let first: Vec<_> =
            failure_groups(&draft.cells).iter().map(|group| group[0].id.clone()).collect();
        let (first, rest): (Vec<usize>, Vec<usize>) =
            self.at_stake.iter().partition(|index| first.contains(&draft.cells[**index].id));
        draft.fresh.clear();
        draft.hints.clear();
        self.build(draft, &first)?;
        if first.iter().all(|index| draft.cells[*index].status == Status::Pass) {
            self.build(draft, &rest)?;
        }
        Ok(())
    }

    fn build(&self, draft: &mut Draft, indices: &[usize]) -> Result<()> {
        for (index, report) in indices.iter().zip((self.recheck)(&draft.patch, indices)?) {
            draft.hints.extend(hints_of(self.session, &report));
            draft.cells[*index] = report;
            draft.fresh.push(*index);
        }
        Ok(())
    }

    fn passes(&self, draft: &Draft) -> bool {
        let passes = |i| draft.fresh.contains(i) && draft.cells[*i].status == Status::Pass;
        self.at_stake.iter().all(passes)
    }

    /// Whether guesses are worth keeping: all passes with them, or fewer errors are left.
    fn bears_out(&self, without: &Draft, with: &Draft) -> bool {
        self.passes(with) || (!self.breaks_a_cell(with) && errors(with) < errors(without))
    }

    /// A cell that could no longer be checked counts, as nothing shows that it still passes.
    fn breaks_a_cell(&self, draft: &Draft) -> bool {
        let mut pairs = self.start.cells.iter().zip(&draft.cells);
        pairs.any(|(old, new)| old.status == Status::Pass && new.status != Status::Pass)
    }

    /// The number of errors is no measure, as one that is fixed may have hidden many.
    fn is_progress(&self, draft: &Draft) -> bool {
        let lost_an_error = |index: &usize| {
            let (old, new) = (&self.start.cells[*index], &draft.cells[*index]);
            let count = |cell: &CellReport, error: &Diagnostic| {
                cell.errors().filter(|other| other.message == error.message).count()
            };
            new.has_verdict() && old.errors().any(|error| count(new, error) < count(old, error))
        };
        // An `#include` in the wrong place trades one error for many within that header.
        let in_headers =
            |cell: &CellReport| cell.errors().filter(|e| e.own_file().is_none()).count();
        let has_backfired = |index: &usize| {
            let old = &self.start.cells[*index];
            in_headers(&draft.cells[*index]) > old.errors().count()
        };
        !self.breaks_a_cell(draft)
            && self.at_stake.iter().any(lost_an_error)
            && !self.at_stake.iter().any(has_backfired)
    }

    fn conclude(self, draft: Draft) -> Attempt {
        let is_edited = !draft.patch.files.is_empty();
        let is_proven = is_edited && self.passes(&draft) && !process::interrupted();
        Attempt {
            before: self.start.cells,
            rules: draft.rules,
            after: is_edited.then_some(draft.cells),
            patch: is_proven.then_some(draft.patch),
        }
    }
}

impl Draft {
    fn errors(&self) -> Vec<&Diagnostic> {
        self.fresh.iter().flat_map(|index| self.cells[*index].errors()).collect()
    }

    fn deprecations(&self) -> Vec<&Diagnostic> {
        let all = self.fresh.iter().flat_map(|index| &self.cells[*index].diagnostics);
        all.filter(|diagnostic| diagnostic.is_deprecation()).collect()
    }

    fn note(&mut self, rules: Vec<&'static Rule>) {
        for rule in rules {
            if !self.rules.iter().any(|known| known.name == rule.name) {
                self.rules.push(rule);
            }
        }
    }
}

/// How many errors the latest results of all cells have.
fn errors(draft: &Draft) -> usize {
    draft.cells.iter().flat_map(CellReport::errors).count()
}

fn must_be_fixed(cell: &CellReport) -> bool {
    cell.status == Status::Fail && cell.is_surprise()
}

fn hints_of(session: &Session<'_>, cell: &CellReport) -> Vec<Hint> {
    if cell.status != Status::Fail {
        return Vec::new();
    }
    hints::parse(&out_dir::read_log(cell, &session.options.out).unwrap_or_default())
}
