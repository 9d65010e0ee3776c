use std::{io::Write, path::PathBuf};

use anyhow::Result;
use kernel_matrix_reports::{Executor, Verdict};

/// Run the numerics cases on one library, as a child of `matrix` or of a bundle
#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(value_parser = |name: &str| serde_json::from_value::<Executor>(name.into()))]
    executor: Executor,
    library: PathBuf,
    snapshots: PathBuf,
    results: PathBuf,
}

pub(crate) fn run(args: Args) -> Result<Verdict> {
    // Unbuffered, so that a crash leaves the earlier cases' results behind.
    let mut file = fs_err::File::create(args.results)?;
    let mut written = Ok(());
    kernel_matrix_numerics::run(args.executor, &args.library, &args.snapshots, &mut |result| {
        if written.is_ok() {
            let line = serde_json::to_string(&result).map_err(std::io::Error::from);
            written = line.and_then(|line| file.write_all((line + "\n").as_bytes()));
        }
    })?;
    written?;
    Ok(Verdict::AsExpected)
}
