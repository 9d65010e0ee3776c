//! A recipe's patches: applying them, and finding those that no build needs.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use fs_err as fs;
use kernel_matrix_cells::{
    Stage,
    results::{Diagnostic, Report, Severity, Status},
};
use lazy_regex::{regex, regex_is_match};

use super::{FeedstockPlan, source::Fault};
use crate::{
    session::Session,
    store::{CondaRequest, Recipe, Source, Staging, Store},
    subject::confine,
    sys::{
        failure_classifier, files,
        process::{self, HELPER_LIMIT},
    },
};

/// A change to a recipe's patches, to see what comes of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Trial {
    Without(String),
    /// One more, after those of the source with this index.
    With {
        source: usize,
        diff: Vec<u8>,
    },
}

/// Applies a patch in `folder` with GNU patch, as leniently as conda-build does.
pub(super) fn apply(store: &Store, patch: &Path, folder: &Path) -> Result<(), Fault> {
    let name = patch.file_name().unwrap_or_default().display();
    let faulty = |why: &str| Fault::Recipe {
        message: format!("the patch {name} {why}"),
        file: patch.to_owned(),
    };
    let Ok(bytes) = fs::read(patch) else {
        return Err(faulty("is listed, but is not in the recipe's folder"));
    };
    let level = format!("-p{}", strip_level(&String::from_utf8_lossy(&bytes), folder));
    let program = program(store)?;
    let run = |options: &[&str]| {
        let mut command = Command::new(&program);
        command.args([
            "--batch",
            "--forward",
            "--no-backup-if-mismatch",
            "--ignore-whitespace",
            &level,
        ]);
        command.args(options).arg("--input").arg(patch).current_dir(folder).env_clear();
        process::run(&mut command, HELPER_LIMIT)
    };
    // A source with Windows line ends takes only a patch whose own are left as they are.
    let binary = bytes.contains(&b'\r') && run(&["--dry-run", "--binary"])?.succeeded();
    let finished = run(if binary { &["--binary"] } else { &[] })?;
    if finished.succeeded() {
        // A patch can make a link.
        return confine(folder)
            .map_err(|error| Fault::Unchecked(format!("the patch {name}: {error:#}")));
    }
    if let Some(fault) = failure_classifier::machine_fault(&finished) {
        return Err(Fault::Unchecked(format!("applying the patch {name}: {fault}")));
    }
    if finished.output.contains("previously applied") || finished.output.contains("already exists")
    {
        return Err(faulty("no longer applies: the source has its changes already"));
    }
    let (mut file, mut reasons) = ("", Vec::new());
    for line in finished.output.lines() {
        file = line.strip_prefix("patching file ").unwrap_or(file);
        if line.contains("FAILED at") {
            reasons.push(format!("{file}: {}", line.trim_end_matches('.')));
        } else if regex_is_match!(r"^(No file to patch|\S*patch: )", line) {
            reasons.push(
                line.rsplit("patch: ")
                    .next()
                    .unwrap_or(line)
                    .trim_matches(['*', ' ', '.'])
                    .to_owned(),
            );
        }
    }
    let reasons = if reasons.is_empty() { finished.tail() } else { reasons.join("; ") };
    Err(faulty(&format!("no longer applies: {reasons}")))
}

/// How many leading folders to drop from a patch's paths, so that the most of them are found.
fn strip_level(patch: &str, folder: &Path) -> usize {
    let names: Vec<_> = regex!(r"(?m)^(?:---|\+\+\+) ([^\t\r\n]+)").captures_iter(patch).collect();
    let found = |level: &usize| {
        let stripped =
            names.iter().filter_map(|name| name[1].trim_end().splitn(level + 1, '/').nth(*level));
        stripped.filter(|name| !name.starts_with('/') && folder.join(name).is_file()).count()
    };
    // Of levels that do equally well, the last is taken.
    [5, 4, 3, 2, 0, 1].into_iter().max_by_key(found).unwrap_or(1)
}

fn program(store: &Store) -> Result<PathBuf> {
    let folder = store.ensure(&Recipe {
        name: "patch".to_owned(),
        basis: Vec::new(),
        sources: vec![Source::Conda(CondaRequest {
            alone: vec!["patch".to_owned()],
            ..CondaRequest::default()
        })],
        finish: &|staging: &Staging<'_>| files::remove(&staging.root.join("conda-meta")),
    })?;
    Ok(folder.join("bin/patch"))
}

impl FeedstockPlan {
    /// Builds again without each patch in turn, and adds what that shows to the report of `check`.
    pub fn try_without_patches(&self, session: &Session<'_>, report: &mut Report) {
        let uses = |index: usize| {
            self.variants[index].build.output.sources.iter().flat_map(|source| &source.patches)
        };
        let mut names: Vec<&String> = Vec::new();
        for name in (0..self.variants.len()).flat_map(uses) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        if names.is_empty() {
            report
                .notes
                .push("no selected variant applies a patch, so none was tried without".to_owned());
        }
        for name in names {
            let users: Vec<_> =
                (0..self.variants.len()).filter(|i| uses(*i).any(|used| used == name)).collect();
            if users.iter().any(|index| report.cells[*index].status != Status::Pass) {
                report.notes.push(format!(
                    "{name} was not tried without, as not all of its variants pass with it"
                ));
                continue;
            }
            session.store.notice(&format!("building without {name}"));
            // The newest variant is the likeliest to need it, and the first that does settles it.
            let needed_by = users.iter().rev().find_map(|index| {
                let subject = self.on_trial(*index, Trial::Without(name.clone()));
                let trial =
                    session.check_suspects_first(&subject, &self.variants[*index].build.cell, &[]);
                (trial.status != Status::Pass).then_some(trial)
            });
            report.notes.push(match needed_by {
                Some(trial) => {
                    let (variant, reason) = (trial.variants.join(", "), trial.reason.unwrap_or_default());
                    match (trial.status, trial.stage) {
                        (Status::Fail, Some(Stage::Setup)) => format!("{name} is needed by {variant}: without it, {reason}"),
                        (Status::Fail, stage) => format!("{name} is needed by {variant}, which fails at {} without it", stage.unwrap_or(Stage::Setup)),
                        _ => format!("{name} may be needed: without it, {variant} could not be checked: {reason}"),
                    }
                }
                None => {
                    let message = format!("no selected variant needs {name} to build; it may still matter at run time or on another platform");
                    let file = self.feedstock.recipe_folder().join(name);
                    let file = file.strip_prefix(&self.feedstock.root).ok().map(files::text);
                    let warning = Diagnostic { file, ..Diagnostic::new(Severity::Warning, &message) };
                    users.iter().for_each(|index| report.cells[*index].diagnostics.push(warning.clone()));
                    message
                }
            });
        }
    }
}
