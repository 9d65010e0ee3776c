use std::{
    collections::BTreeSet,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use kernel_matrix_cells::{
    InputError,
    results::{CellReport, Report, Status, Verdict, phrases::place},
};
use kernel_matrix_harness::{
    Attempt, Patch, Rule, Session,
    feedstock::{FeedstockPlan, Fixed},
    fix, out_dir, write_atomically,
};
use kernel_matrix_reports::text;

use super::{
    feedstock,
    github::located,
    save, say,
    selection::{LIST_HELP, Selected, Selection},
};
use crate::streams::tell;

/// Write a patch for known kinds of breakage, proven on the selected cells
///
/// The patch goes to standard output, for `patch -p1`; a feedstock's goes beside its recipe. The
/// exit code is 0 if it leaves no failure. Edits that fix only some errors are saved as
/// partial.patch in the report's folder.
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
    /// Leave deprecation warnings alone, for the smallest patch
    #[arg(long)]
    errors_only: bool,
    #[command(flatten)]
    feedstock: feedstock::Flags,
}

pub(crate) fn run(args: Args) -> Result<Verdict> {
    args.selection.build.require_whole_run()?;
    if args.feedstock.apply_to(&args.selection) {
        return args
            .feedstock
            .run(&args.selection, |plan, session| fix_feedstock(&args, plan, session));
    }
    args.selection.run(|Selected { subject, session, cells, .. }| {
        ensure!(
            subject.is_users || !args.write,
            InputError::new("--write needs a folder; use --patch")
        );
        let (Attempt { before, rules, after, patch }, partial) =
            fix(session, subject, cells, args.errors_only)?;
        let report = |cells| located(Report::new(subject.name.clone(), cells), subject);
        let (before, after) = (report(before), after.map(report));
        conclude(&args, &before, &rules, after.as_ref(), patch.is_some())?;
        if let (Some(partial), Some(after)) = (&partial, &after) {
            save_partial(partial, after, &args.selection.out)?;
        }
        let (Some(patch), Some(after)) = (patch, &after) else { return Ok(before.verdict()) };
        tell_guesses(&patch);
        match &args.patch {
            Some(file) => {
                write_atomically(file, patch.diff())?;
                tell(&format!(
                    "Apply it in the subject's folder with: patch -p1 < {}",
                    file.display()
                ));
            }
            None => std::io::stdout().write_all(&patch.diff())?,
        }
        if args.write {
            patch.write(subject)?;
            tell("The patch has been applied to your files.");
            save(after, &args.selection.out)?;
        }
        Ok(after.verdict())
    })
}

/// It never goes where a proven patch would, so that no script takes it for one.
fn save_partial(patch: &Patch, after: &Report, out: &Path) -> Result<()> {
    let failed = after.cells.iter().filter(|cell| cell.is_surprise());
    let mut errors = BTreeSet::new();
    for error in failed.flat_map(CellReport::errors) {
        let message = error.message.lines().next().unwrap_or_default();
        errors.insert((error.file.as_deref(), error.line, message));
    }
    let mut head = format!("{} With it, these errors remain:\n", out_dir::PARTIAL_PATCH_LABEL);
    for (file, line, message) in errors {
        let at = file.map(|file| format!("{}: ", place(file, line))).unwrap_or_default();
        head += &text::printable(&format!("#   {at}{message}\n"));
    }
    out_dir::write(out, out_dir::PARTIAL_PATCH_FILE, [head.into_bytes(), patch.diff()].concat())?;
    tell_guesses(patch);
    tell(&format!(
        "A partial patch is in {}. It fixes some errors and breaks no cell; those above remain.",
        out.join(out_dir::PARTIAL_PATCH_FILE).display()
    ));
    Ok(())
}

fn tell_guesses(patch: &Patch) {
    for guess in &patch.guesses {
        tell(&text::printable(&format!("Check this guess: {guess}")));
    }
}

/// The patch goes beside the recipe, which is left for the packager to edit.
fn fix_feedstock(args: &Args, plan: &FeedstockPlan, session: &Session<'_>) -> Result<Verdict> {
    let Fixed { before, rules, after, patch } = plan.fix(session, args.errors_only)?;
    conclude(args, &before, &rules, after.as_ref(), patch.is_some())?;
    let (Some(patch), Some(after)) = (patch, after) else { return Ok(before.verdict()) };
    let home = plan.feedstock.recipe_folder().join(&patch.name);
    let file = args.patch.as_ref().unwrap_or(&home);
    write_atomically(file, &patch.text)?;
    let copy =
        if *file == home { String::new() } else { format!(" Copy it to {}.", home.display()) };
    say(&format!(
        "Wrote {}.{copy}\nAdd the marked lines to {}, and raise the build number:\n\n{}",
        file.display(),
        plan.feedstock.recipe.display(),
        patch.recipe_lines
    ));
    for variant in after.unbuilt_failures() {
        let reason = variant.reason.as_deref().unwrap_or_default();
        tell(&text::printable(&format!("With it, {} fails: {reason}", variant.name)));
    }
    Ok(after.verdict())
}

/// Saves the report of the files as they now stand, and says what came of the edits.
fn conclude(
    args: &Args,
    before: &Report,
    rules: &[&Rule],
    after: Option<&Report>,
    proven: bool,
) -> Result<()> {
    save(before, &args.selection.out)?;
    tell(&format!("\n{}", args.selection.summary.of(before)));
    for rule in rules {
        let since = rule.release.as_ref().map(|release| format!(" (since {release})"));
        tell(&format!("{}{}: {}\n", rule.name, since.unwrap_or_default(), rule.explanation));
    }
    match after {
        _ if kernel_matrix_harness::interrupted() => {
            tell("No patch is offered: the run was interrupted.")
        }
        Some(after) if proven => {
            let (cells, noun) = (after.counted(), after.noun());
            let passed = cells.iter().filter(|cell| cell.status == Status::Pass).count();
            let unrun = match cells.iter().filter(|cell| cell.is_starred()).count() {
                0 => String::new(),
                cells => format!(" Device code or a test was not run in {cells} of them."),
            };
            tell(&format!(
                "Proven: with the patch, every {noun} that failed or passed before passes ({passed} in all).{unrun}"
            ));
        }
        Some(after) => tell(&format!(
            "No patch is offered. With the edits tried:\n\n{}",
            args.selection.summary.of(after)
        )),
        None if before.has_unexpected_failure() || before.unbuilt_failures().next().is_some() => {
            tell("No patch is offered: no rule fixes this.")
        }
        None => tell("There is nothing to fix."),
    }
    Ok(())
}
