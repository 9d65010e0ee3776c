use std::{env, num::NonZero, path::Path};

use anyhow::{Context, Result, ensure};
use kernel_matrix_cells::{
    Choice, InputError,
    results::Verdict,
    shard::{Shard, needs_building},
};
use kernel_matrix_reports::jobs::{Cluster, Plan};

use super::{
    judgement::Judgement,
    program, say,
    selection::{Covering, LIST_HELP, Selection},
};
use crate::streams::tell;

const CELLS_A_SHARD: usize = 8;
const MOST_GITHUB_JOBS: usize = 256;

/// Split a run into shards, as a list, a GitHub Actions job matrix or a Slurm job array
///
/// Nothing is built. The jobs name exact releases, so they agree even if `latest` moves meanwhile.
#[derive(clap::Args)]
#[command(after_help = format!("{LIST_HELP}\n\nExample:\n  kernel-matrix plan --profile full --shards 16 --format slurm > plan.sh && sh plan.sh"))]
pub(crate) struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    covering: Covering,
    /// How many shards, at most one for each cell to build [default: one for every 8]
    #[arg(long, value_name = "N")]
    shards: Option<NonZero<usize>>,
    #[arg(long, default_value = "text")]
    format: Engine,
    #[command(flatten)]
    judgement: Judgement,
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
    Args { selection, covering, shards, format, judgement }: Args,
) -> Result<Verdict> {
    let merge = judgement.comparison();
    ensure!(
        merge.is_empty() || format == Engine::Slurm,
        InputError::new("only a Slurm plan includes its merge; give --baseline to `merge`")
    );
    ensure!(
        !judgement.baseline_is_in(&selection.out),
        InputError::new("the plan would remove its own baseline; copy that out of --out first")
    );
    judgement.load(None)?;
    let planned = selection.plan()?;
    let cover = covering.named(&planned.axes);
    let choice = Choice::new(&planned.cells, cover.unwrap_or_default());
    let cells = choice.cells_at(&choice.chosen);
    let work = cells.iter().filter(|cell| needs_building(cell)).count();
    ensure!(work > 0, "nothing was selected: upstream has none of these combinations");
    let usual = work.div_ceil(CELLS_A_SHARD).min(MOST_GITHUB_JOBS);
    let shards = Shard::new(1, shards.map_or(usual, NonZero::get).min(work))?.count();
    ensure!(
        format != Engine::Github || shards <= MOST_GITHUB_JOBS,
        InputError(format!("a GitHub job matrix has at most {MOST_GITHUB_JOBS} jobs"))
    );

    let mut arguments = selection.pinned_arguments(&planned)?;
    arguments.extend(cover.iter().flat_map(|cover| ["--cover".to_owned(), cover.to_string()]));
    arguments.extend(judgement.denials());
    let plan = Plan { cells: &cells, left_out: choice.left_out.len(), shards, arguments };
    if let Some(note) = plan.note().filter(|_| format != Engine::Text) {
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
