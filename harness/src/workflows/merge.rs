//! `merge`: joins the shards of a run, and folds in the results of its bundles.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use kernel_matrix_cells::{
    InputError,
    results::{Bundle, Joined, REPORT_FILE, Report, join},
};
use serde::de::IgnoredAny;

use super::{input, out_dir};

/// The whole run that `results` come to, whose cells' files are copied into `out`.
///
/// With no shard among them, the run is the one that `out` holds.
pub fn merge(results: &[PathBuf], out: &Path) -> Result<Report> {
    let (bundles, shards): (Vec<_>, Vec<_>) = results.iter().partition(|path| is_bundle(path));
    let mut report = if shards.is_empty() {
        out_dir::claim(out, &[])?;
        input::read(&out.join(REPORT_FILE), Report::parse)?
    } else {
        join_shards(&shards, out)?
    };
    for file in bundles {
        report = input::read(file, |text| report.merged(&Bundle::parse(text)?))?;
    }
    Ok(report)
}

fn is_bundle(path: &Path) -> bool {
    let text = input::text(path).unwrap_or_default();
    serde_json::from_str::<HashMap<String, IgnoredAny>>(text.trim_start_matches('\u{feff}'))
        .is_ok_and(|fields| fields.contains_key("bundle_format"))
}

fn join_shards(paths: &[&PathBuf], out: &Path) -> Result<Report> {
    let (files, reports): (Vec<_>, Vec<_>) = paths.iter().flat_map(|path| shards_in(path)).unzip();
    let in_out = |file: &PathBuf| out_dir::same_place(file, &out.join(REPORT_FILE));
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
    out_dir::claim(out, &report.cells)?;
    if !replaces_one {
        out_dir::remove_reports(out)?;
    }
    for (input, cells) in taken {
        let cells = cells.iter().map(|at| &report.cells[*at]);
        out_dir::copy_cell_files(cells, out_dir::folder_of(&files[input]), out)?;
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
