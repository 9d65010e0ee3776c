//! What a run adds under GitHub Actions.

use std::{
    env,
    io::Write,
    path::{Path, PathBuf},
};

use kernel_matrix_cells::results::Report;
use kernel_matrix_harness::Subject;
use kernel_matrix_reports::{Format, github};

use crate::streams::tell;

/// Writes the annotations to `log`, and adds the report to the job's summary.
pub(super) fn announce(report: &Report, log: fn(&str)) {
    if !env::var("GITHUB_ACTIONS").is_ok_and(|value| value == "true") {
        return;
    }
    log(&github::annotations(report));
    if let Some(path) = variable("GITHUB_STEP_SUMMARY") {
        let text = Format::Markdown.render(report, &|_| None);
        let file = fs_err::OpenOptions::new().create(true).append(true).open(path);
        if let Err(error) = file.and_then(|mut file| writeln!(file, "{text}")) {
            tell(&format!("warning: cannot write the job summary: {error}"));
        }
    }
}

/// The report, with the folder that its annotations' paths start from.
pub(super) fn located(mut report: Report, subject: &Subject) -> Report {
    report.folder = subject.users_folder().and_then(within_repository);
    report
}

/// The way to `folder` from the top of its repository, or else from the workspace.
fn within_repository(folder: &Path) -> Option<String> {
    let workspace = variable("GITHUB_WORKSPACE").and_then(|path| path.canonicalize().ok());
    let workspace = workspace.filter(|workspace| folder.starts_with(workspace));
    let mut repositories = folder.ancestors().filter(|top| top.join(".git").exists());
    let top = match &workspace {
        // A submodule's files are named from the checkout that holds it.
        Some(workspace) => repositories.filter(|top| top.starts_with(workspace)).last(),
        None => repositories.next(),
    };
    let top = top.map(Path::to_owned).or(workspace).or_else(|| env::current_dir().ok())?;
    Some(folder.strip_prefix(top).ok()?.to_string_lossy().into_owned())
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
