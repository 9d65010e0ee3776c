use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use kernel_matrix_cells::{
    InputError,
    results::{Bundle, Joined, REPORT_FILE, Report, Verdict, join},
};
use serde::de::IgnoredAny;

use super::{DEFAULT_OUT, input, judgement::Judgement, output, publish, read};

/// Join the shards of a run, or fold a bundle's results into the run that it was made from
///
/// A shard that is missing, repeated or of another run is named, and the run then does not pass.
#[derive(clap::Args)]
#[command(after_help = "Example:
  kernel-matrix merge shards/1 shards/2
  kernel-matrix merge results.json")]
pub(crate) struct Args {
    /// A shard's folder or report.json, a folder of such folders, or a file that a bundle's `run` wrote
    #[arg(required = true, value_name = "RESULTS")]
    results: Vec<PathBuf>,
    /// The folder of the whole run
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    out: PathBuf,
    #[command(flatten)]
    judgement: Judgement,
}

pub(crate) fn run(Args { results, out, judgement }: Args) -> Result<Verdict> {
    let judge = judgement.load(Some(&out))?;
    let (bundles, shards): (Vec<_>, Vec<_>) = results.iter().partition(|path| is_bundle(path));
    let mut report = match shards.is_empty() {
        true => read(&out.join(REPORT_FILE), Report::parse)?,
        false => join_shards(&shards, &out)?,
    };
    for file in bundles {
        report = read(file, |text| report.merged(&Bundle::parse(text)?))?;
    }
    judge.apply(&mut report);
    publish(&report, &out)
}

fn is_bundle(path: &Path) -> bool {
    let text = input::text(path).unwrap_or_default();
    serde_json::from_str::<HashMap<String, IgnoredAny>>(text.trim_start_matches('\u{feff}'))
        .is_ok_and(|fields| fields.contains_key("bundle_format"))
}

fn join_shards(paths: &[&PathBuf], out: &Path) -> Result<Report> {
    let (files, reports): (Vec<_>, Vec<_>) = paths.iter().flat_map(|path| shards_in(path)).unzip();
    let in_out = |file: &PathBuf| output::same_place(file, &out.join(REPORT_FILE));
    let replaces_one = files.iter().any(in_out);
    let names = files.iter().map(|file| file.display().to_string());
    let Joined { report, taken } = join(names.zip(reports).collect())?;
    ensure!(
        !replaces_one || report.shard_problems.is_empty(),
        InputError(format!(
            "{}\nthat merge would replace one of its own inputs; name another folder with --out",
            report.shard_problems.join("\n")
        ))
    );
    if !replaces_one {
        output::remove_reports(out)?;
    }
    for (input, cells) in taken {
        let cells = cells.iter().map(|at| &report.cells[*at]);
        output::bring_along(cells, output::folder_of(&files[input]), out)?;
    }
    Ok(report)
}

/// The reports that `path` stands for. A folder that is not a shard's stands for those inside it.
fn shards_in(path: &Path) -> Vec<(PathBuf, Result<Report, String>)> {
    let open = |file: PathBuf| {
        let report = input::text(&file).and_then(|text| Report::parse(&text));
        (file, report.map_err(|error| error.0))
    };
    if !path.is_dir() {
        return vec![open(path.to_owned())];
    }
    let own = open(path.join(REPORT_FILE));
    let inner = std::fs::read_dir(path).into_iter().flatten().flatten();
    let mut inner: Vec<_> = inner.map(|entry| entry.path().join(REPORT_FILE)).collect();
    inner.retain(|file| file.is_file());
    inner.sort();
    if inner.is_empty() || own.1.as_ref().is_ok_and(|report| report.shard.is_some()) {
        return vec![own];
    }
    inner.into_iter().map(open).collect()
}
