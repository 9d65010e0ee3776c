use std::{env, num::NonZero, path::Path};

use anyhow::{Context, Result, ensure};
use kernel_matrix_cells::{Choice, InputError, results::Verdict};
use kernel_matrix_harness::matrix::{MOST_GITHUB_JOBS, shard_count};
use kernel_matrix_reports::jobs::{Cluster, Plan};

use super::{
    failure_policy::FailurePolicyArgs,
    program, say,
    selection::{CoverArgs, LIST_HELP, Selection},
};
use crate::streams::tell;

/// Split a run into shards, as a list, a GitHub Actions job matrix or a Slurm job array
///
/// Nothing is built. The jobs name exact releases, so they agree even if `latest` moves meanwhile.
#[derive(clap::Args)]
#[command(after_help = format!("{LIST_HELP}\n\nExample:\n  kernel-matrix plan --profile full --shards 16 --format slurm > plan.sh && sh plan.sh"))]
pub(crate) struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    cover_args: CoverArgs,
    /// How many shards, at most one for each cell to build [default: one for every 8]
    #[arg(long, value_name = "N")]
    shards: Option<NonZero<usize>>,
    #[arg(long, default_value = "text")]
    format: Engine,
    #[command(flatten)]
    failure_policy: FailurePolicyArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Engine {
    /// The cells of each shard
    Text,
    /// JSON for a job's `strategy.matrix`
    Github,
    /// A shell script that submits a job array and its merge
    Slurm,
}

pub(crate) fn run(
    Args { selection, cover_args, shards, format, failure_policy }: Args,
) -> Result<Verdict> {
    let merge = failure_policy.comparison();
    ensure!(
        merge.is_empty() || format == Engine::Slurm,
        InputError::new("only a Slurm plan includes its merge; give --baseline to `merge`")
    );
    ensure!(
        !failure_policy.baseline_is_in(&selection.out),
        InputError::new("the plan would remove its own baseline; copy that out of --out first")
    );
    failure_policy.load()?;
    let planned = selection.plan()?;
    let cover = cover_args.named(&planned.axes);
    let choice = Choice::new(&planned.cells, cover.unwrap_or_default());
    let cells = choice.cells_at(&choice.chosen);
    let shards = shard_count(&cells, shards)?;
    ensure!(
        format != Engine::Github || shards <= MOST_GITHUB_JOBS,
        InputError(format!("a GitHub job matrix has at most {MOST_GITHUB_JOBS} jobs"))
    );

    let mut arguments = selection.pinned_arguments(&planned)?;
    arguments.extend(cover.iter().flat_map(|cover| ["--cover".to_owned(), cover.to_string()]));
    arguments.extend(failure_policy.denials());
    let plan = Plan { cells: &cells, left_out: choice.left_out.len(), shards, arguments };
    if format != Engine::Text
        && let Some(note) = plan.note()
    {
        tell(&note);
    }
    say(&match format {
        Engine::Text => plan.text(program()),
        Engine::Github => plan.github(),
        Engine::Slurm => plan.slurm(&Cluster {
            program: text(&env::current_exe()?)?,
            folder: text(&env::current_dir()?)?,
            out: text(&std::path::absolute(&selection.out)?)?,
            merge: &merge,
        }),
    });
    Ok(Verdict::AsExpected)
}

fn text(path: &Path) -> Result<&str> {
    path.to_str().with_context(|| InputError(format!("{} is not UTF-8", path.display())))
}
