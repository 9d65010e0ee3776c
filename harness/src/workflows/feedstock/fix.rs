//! `fix` on a feedstock: the edits become one more patch of the recipe.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use kernel_matrix_cells::{
    feedstock::Source,
    results::{CellReport, RecipePatch, Report, Status},
};
use lazy_regex::regex_captures;

use super::{FeedstockPlan, patches::Trial};
use crate::{
    cell::Findings,
    session::{Candidate, Session},
    subject::Subject,
    sys::files,
    workflows::fix::{Attempt, Patch, Rule, fix_with},
};

/// What trying to fix a feedstock came to.
pub struct Fixed {
    pub before: Report,
    /// The latest result of each build with the edits, if any edit was made.
    pub after: Option<Report>,
    pub rules: Vec<&'static Rule>,
    /// There only if every variant that failed passes with it, and every other still does.
    pub patch: Option<NewPatch>,
}

pub struct NewPatch {
    /// Its name under `patches`, which is its path from the recipe's folder.
    pub name: String,
    pub text: Vec<u8>,
    /// Its entry, marked with `+`, in the recipe's own lines.
    pub recipe_lines: String,
}

impl FeedstockPlan {
    pub fn fix(&self, session: &Session<'_>, errors_only: bool) -> Result<Fixed> {
        let before = session.check_each(&self.pairs());
        let Some((subject, sources)) = self.editable(session, &before) else {
            return Ok(Fixed {
                before: self.report(session, before),
                after: None,
                rules: Vec::new(),
                patch: None,
            });
        };
        // Each variant applies the diff after its own patches, just as CI will.
        let recheck = |patch: &Patch, indices: &[usize]| {
            let (source, diff) = in_one_source(patch, sources)?;
            let subjects = indices
                .iter()
                .map(|i| self.on_trial(*i, Trial::With { source, diff: diff.clone() }));
            let subjects: Vec<_> = subjects.collect();
            let cells = indices.iter().map(|index| &self.variants[*index].build.cell);
            Ok(session.check_each(
                &subjects.iter().map(|one| one as &dyn Candidate).zip(cells).collect::<Vec<_>>(),
            ))
        };
        let Attempt { before, rules, after, patch } =
            fix_with(session, &subject, before, &recheck, errors_only)?;
        let mut before = self.report(session, before);
        let mut after = after.map(|cells| self.report(session, cells));
        let (Some(patch), Some(with_patch)) = (patch, &mut after) else {
            return Ok(Fixed { before, after, rules, patch: None });
        };

        // It is listed for every variant, so those that are not built must take it too.
        let (source, diff) = in_one_source(&patch, sources)?;
        let added = sources.get(source).map(|source| (&source.origin, &diff[..]));
        with_patch.feedstocks[0].unbuilt = self.check_unbuilt(session, added);
        let is_new = |name: &String| before.unbuilt_failures().all(|old| old.name != *name);
        let failing = with_patch.unbuilt_failures().map(|variant| variant.name.clone());
        let breaks = failing.filter(is_new).collect();

        let patch = self.new_patch(&patch, &rules, sources)?;
        before.feedstocks[0].patch = Some(RecipePatch {
            name: patch.name.clone(),
            text: String::from_utf8_lossy(&patch.text).into_owned(),
            recipe_lines: patch.recipe_lines.clone(),
            outcome: with_patch.headline(),
            breaks,
        });
        Ok(Fixed { before, after, rules, patch: Some(patch) })
    }

    /// The patched sources of the first build that fails, or else of one that passes.
    fn editable(
        &self,
        session: &Session<'_>,
        reports: &[CellReport],
    ) -> Option<(Subject, &[Source])> {
        let with =
            |status| (0..reports.len()).filter(move |index| reports[*index].status == status);
        with(Status::Fail).chain(with(Status::Pass)).find_map(|index| {
            let (variant, mut unused) = (&self.variants[index], Findings::default());
            let sources = &variant.build.output.sources;
            let root = variant.sources.tree(session.store, sources, None, &mut unused).ok()?.root;
            let scripts = files::files_below(&root)
                .ok()?
                .into_iter()
                .filter(|file| file.ends_with("setup.py"));
            let outermost = scripts.min_by_key(|file| file.components().count());
            let project =
                outermost.as_deref().and_then(Path::parent).map(Path::to_owned).unwrap_or_default();
            Some((Subject { root, project, ..variant.subject.clone() }, sources.as_slice()))
        })
    }

    /// Numbers the patch after all in the folder where the recipe keeps its own.
    fn new_patch(&self, patch: &Patch, rules: &[&Rule], sources: &[Source]) -> Result<NewPatch> {
        let (source, diff) = in_one_source(patch, sources)?;
        let earlier = sources.get(source).map(|source| source.patches.clone()).unwrap_or_default();
        let folder = earlier
            .last()
            .and_then(|name| Path::new(name).parent())
            .map(PathBuf::from)
            .unwrap_or_default();
        let number = |(name, _): &(String, PathBuf)| {
            regex_captures!(r"^(\d{1,4})[-_]", name)?.1.parse::<u32>().ok()
        };
        let last = files::entries(&self.feedstock.recipe_folder().join(&folder))
            .iter()
            .filter_map(number)
            .max();

        let names: Vec<_> = rules.iter().map(|rule| rule.name.as_str()).collect();
        let words =
            names.iter().take(3).flat_map(|name| name.split(|c: char| !c.is_ascii_alphanumeric()));
        let title = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
        let name = folder.join(format!("{:04}-fix-{title}.patch", last.unwrap_or(0) + 1));
        let reasons: String =
            rules.iter().map(|rule| format!("{}\n\n", rule.explanation.trim())).collect();
        let heading = format!("Subject: [PATCH] Fix {}\n\n{reasons}", names.join(", "));
        let name = files::text(&name);

        let which = if sources.len() > 1 {
            format!("  # source {} of {}", source + 1, sources.len())
        } else {
            String::new()
        };
        let mark = if earlier.is_empty() { '+' } else { ' ' };
        let listed: String = earlier.iter().map(|name| format!("     - {name}\n")).collect();
        let recipe_lines = format!(" source:{which}\n{mark}  patches:\n{listed}+    - {name}\n");
        Ok(NewPatch { name, text: [heading.into_bytes(), diff].concat(), recipe_lines })
    }
}

/// The source in whose folder all the edits are, and their diff from there.
fn in_one_source(patch: &Patch, sources: &[Source]) -> Result<(usize, Vec<u8>)> {
    if sources.is_empty() {
        return Ok((0, patch.diff()));
    }
    let holding = sources
        .iter()
        .enumerate()
        .filter_map(|(index, source)| Some((index, patch.below(&source.folder)?)));
    // The innermost; of several in one folder, the last, whose patches see all the files.
    let innermost = holding.max_by_key(|(index, _)| sources[*index].folder.components().count());
    let (index, patch) = innermost
        .context("the edits are in several of the recipe's sources, and a patch belongs to one")?;
    Ok((index, patch.diff()))
}
