//! `fix`: edits a copy of the subject by rule, and proves the result on the matrix.

mod rules;
mod source;
mod write;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use fs_err as fs;
use kernel_matrix_cells::{
    CONFIG_FILE, Cell, Config, InputError,
    results::{CellReport, Severity, Status, failure_groups},
};
use lazy_regex::regex_is_match;
use similar::TextDiff;

pub use self::rules::Rule;
use self::{rules::Tree, source::Source};
use crate::{
    session::Session,
    subject::{Kind, Subject},
    sys::{files, process},
};

/// One error often hides the next, so a copy is fixed and built up to this many times.
const MOST_ROUNDS: usize = 6;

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

/// The old and new contents of each changed file, by its path from the subject's root.
pub struct Patch(BTreeMap<PathBuf, [Vec<u8>; 2]>);

pub fn fix(session: &Session<'_>, subject: &Subject, cells: &[Cell]) -> Result<Attempt> {
    let recheck = |patch: &Patch, indices: &[usize]| {
        let mut patched = subject.clone();
        patched.edits =
            patch.0.iter().map(|(file, [_, new])| (file.clone(), new.clone())).collect();
        if let Some(text) = patched.edits.get(&subject.project.join(CONFIG_FILE)) {
            patched.config.targets = Config::parse(&String::from_utf8_lossy(text))?.targets;
        }
        let chosen: Vec<_> = indices.iter().map(|index| cells[*index].clone()).collect();
        Ok(session.check(&patched, &chosen))
    };
    fix_with(session, subject, session.check(subject, cells), &recheck)
}

/// Checks the cells with these indices again, with a patch.
type Recheck<'a> = &'a dyn Fn(&Patch, &[usize]) -> Result<Vec<CellReport>>;

/// Edits the files of `subject` as the results in `before` call for.
pub(crate) fn fix_with(
    session: &Session<'_>,
    subject: &Subject,
    before: Vec<CellReport>,
    recheck: Recheck<'_>,
) -> Result<Attempt> {
    let whole = attempt(session, subject, recheck, &before, true)?;
    let warned = before.iter().flat_map(|cell| &cell.diagnostics).any(|d| d.is_deprecation());
    if whole.patch.is_some()
        || whole.after.is_none()
        || !warned
        || !before.iter().any(must_be_fixed)
    {
        return Ok(whole);
    }
    session.store.notice("trying again, with deprecation warnings left alone");
    attempt(session, subject, recheck, &before, false)
}

fn must_be_fixed(cell: &CellReport) -> bool {
    cell.status == Status::Fail && cell.is_surprise()
}

fn attempt(
    session: &Session<'_>,
    subject: &Subject,
    recheck: Recheck<'_>,
    before: &[CellReport],
    with_warnings: bool,
) -> Result<Attempt> {
    let mut tree = read_tree(subject)?;
    let originals: BTreeMap<_, _> =
        tree.sources.iter().map(|(f, s)| (f.clone(), s.bytes.clone())).collect();
    let at_stake = |i: &usize| before[*i].status == Status::Pass || must_be_fixed(&before[*i]);
    let at_stake: Vec<usize> = (0..before.len()).filter(at_stake).collect();

    let mut outcome =
        Attempt { before: before.to_vec(), rules: Vec::new(), after: None, patch: None };
    let mut latest = before.to_vec();
    let mut patch = Patch(BTreeMap::new());
    // The cells whose latest result, and so whose line numbers, are those of the present edits.
    let mut fresh = at_stake.clone();
    for round in 0..MOST_ROUNDS {
        let messages = fresh.iter().flat_map(|i| &latest[*i].diagnostics);
        let messages = messages
            .filter(|d| d.severity == Severity::Error || (with_warnings && d.is_deprecation()));
        for rule in tree.fix(&messages.collect::<Vec<_>>()) {
            if !outcome.rules.iter().any(|known| known.name == rule.name) {
                outcome.rules.push(rule);
            }
        }
        let changed = tree.sources.iter().filter(|(file, source)| source.bytes != originals[*file]);
        let edits: BTreeMap<_, _> = changed
            .map(|(file, source)| (file.clone(), [originals[file].clone(), source.bytes.clone()]))
            .collect();
        // Cells that did not run prove nothing, and would not count as at stake.
        if edits == patch.0 || process::interrupted() {
            break;
        }
        patch = Patch(edits);
        session.store.notice(&format!("checking the edits (round {})", round + 1));

        // One cell of each failure goes first; the rest are worth building only once those pass.
        let first: Vec<_> =
            failure_groups(&latest).iter().map(|group| group[0].id.clone()).collect();
        let (first, rest): (Vec<usize>, Vec<usize>) =
            at_stake.iter().partition(|i| first.contains(&latest[**i].id));
        fresh.clear();
        let mut passed = true;
        for batch in [first, rest] {
            if passed {
                for (index, report) in batch.iter().zip(recheck(&patch, &batch)?) {
                    latest[*index] = report;
                }
                fresh.extend(&batch);
                passed = batch.iter().all(|i| latest[*i].status == Status::Pass);
            }
        }
        outcome.after = Some(latest.clone());
        if passed {
            outcome.patch = Some(patch);
            break;
        }
    }
    Ok(outcome)
}

fn read_tree(subject: &Subject) -> Result<Tree> {
    let build_files: Vec<_> =
        ["setup.py", CONFIG_FILE].map(|name| subject.project.join(name)).into();
    let mut sources = BTreeMap::new();
    for (file, kind) in subject.contents(None)? {
        let is_cxx = regex_is_match!(
            r"\.(c|cc|cpp|cxx|cu|hip|h|hh|hpp|cuh|inl|inc|tpp)$",
            &files::text(&file)
        );
        let is_build_file = build_files.contains(&file) && subject.root.join(&file).is_file();
        if is_build_file || (is_cxx && kind == Kind::File) {
            sources.insert(file.clone(), Source::new(fs::read(subject.root.join(file))?, is_cxx));
        }
    }
    Ok(Tree { sources, build_files })
}

impl Patch {
    /// The same with paths that start in `folder`, if all its files are there.
    pub(crate) fn below(&self, folder: &Path) -> Option<Self> {
        let moved = |(file, texts): (&PathBuf, &[Vec<u8>; 2])| {
            Some((file.strip_prefix(folder).ok()?.to_owned(), texts.clone()))
        };
        self.0.iter().map(moved).collect::<Option<_>>().map(Self)
    }

    /// A unified diff for `patch -p1`, in whatever encoding the files have.
    pub fn diff(&self) -> Vec<u8> {
        let widen = |bytes: &[u8]| bytes.iter().copied().map(char::from).collect::<String>();
        let mut out = Vec::new();
        for (file, [old, new]) in &self.0 {
            let name = files::text(file);
            // A tab tells `patch` where a name with spaces ends.
            let end = if name.contains(' ') { "\t" } else { "" };
            out.extend(format!("--- a/{name}{end}\n+++ b/{name}{end}\n").bytes());
            let hunks = TextDiff::from_lines(&widen(old), &widen(new)).unified_diff().to_string();
            out.extend(hunks.chars().filter_map(|c| u8::try_from(c).ok()));
        }
        out
    }

    /// Changes the subject's own files: all, or none if one is unwritable or has changed meanwhile.
    pub fn write(&self, subject: &Subject) -> Result<()> {
        for (file, [old, _]) in &self.0 {
            let changed = InputError(format!(
                "{} changed during the run, so nothing was written",
                file.display()
            ));
            ensure!(fs::read(subject.root.join(file))? == *old, changed);
        }
        let mut changes = Vec::new();
        for (file, texts) in &self.0 {
            changes.push((fs::canonicalize(subject.root.join(file))?, texts));
        }
        write::all_or_none(&changes)
    }
}
