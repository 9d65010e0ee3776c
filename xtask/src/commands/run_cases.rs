use std::{io::Write, path::PathBuf};

use anyhow::Result;
use kernel_matrix_cells::results::{Executor, Verdict};
use kernel_matrix_numerics::{Outcome, builtin, case_tables};

use super::value_parsers::as_in_reports;

/// Run the numerics cases on one library, as a child of `matrix` or of a bundle
#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(value_parser = as_in_reports::<Executor>)]
    executor: Executor,
    library: PathBuf,
    snapshots: PathBuf,
    results: PathBuf,
    /// Run `[[case]]` tables, whose code LIBRARY then is
    #[arg(long)]
    own: bool,
    /// The PTX of one of the library's sources
    #[arg(long, value_name = "FILE")]
    ptx: Vec<PathBuf>,
}

pub(crate) fn run(args: Args) -> Result<Verdict> {
    // Unbuffered, so that a crash leaves the earlier cases' results behind.
    let mut file = fs_err::File::create(args.results)?;
    let mut written = Ok(());
    let emit = &mut |outcome: Outcome| {
        if written.is_ok() {
            let line = serde_json::to_string(&outcome).map_err(std::io::Error::from);
            written = line.and_then(|line| file.write_all((line + "\n").as_bytes()));
        }
    };
    match args.own {
        true => case_tables::run(args.executor, &args.library, &args.snapshots, emit)?,
        false => builtin::run(args.executor, &args.library, &args.ptx, &args.snapshots, emit)?,
    }
    written?;
    Ok(Verdict::AsExpected)
}
