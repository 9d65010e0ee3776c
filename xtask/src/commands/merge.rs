use std::path::PathBuf;

use anyhow::Result;
use kernel_matrix_reports::{Bundle, REPORT_FILE, Report, Verdict};

use super::{DEFAULT_OUT, publish, read};

/// Fold the results of a bundle into the report of the run that it was made from
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kernel-matrix merge results.json")]
pub(crate) struct Args {
    /// Files that a bundle's `run` wrote
    #[arg(required = true, value_name = "RESULTS")]
    results: Vec<PathBuf>,
    /// The folder of the run
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    out: PathBuf,
}

pub(crate) fn run(args: Args) -> Result<Verdict> {
    let mut report = read(&args.out.join(REPORT_FILE), Report::parse)?;
    for file in &args.results {
        report = read(file, |text| report.merged(&Bundle::parse(text)?))?;
    }
    publish(&report, &args.out)
}
