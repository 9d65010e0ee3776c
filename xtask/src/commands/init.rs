use std::path::PathBuf;

use anyhow::Result;
use kernel_matrix_cells::results::Verdict;
use kernel_matrix_harness::write_starter;

use super::{program, say};

/// Write a commented kernel-matrix.toml to start from
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kernel-matrix init my-project")]
pub(crate) struct Args {
    /// The project's folder
    #[arg(default_value = ".")]
    dir: PathBuf,
}

pub(crate) fn run(args: Args) -> Result<Verdict> {
    say(&format!("wrote {}", write_starter(&args.dir)?.display()));
    say(&format!("next: {} matrix {}", program(), args.dir.display()));
    Ok(Verdict::AsExpected)
}
