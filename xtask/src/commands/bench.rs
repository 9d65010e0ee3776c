use std::path::PathBuf;

use anyhow::Result;
use kernel_matrix_cells::{
    InputError,
    results::{Bundle, REPORT_FILE, Report, Verdict, bench::BENCH_FILE},
};
use kernel_matrix_harness::{
    Runner,
    bench::{self, Benched},
    bundle::MANIFEST,
    out_dir, write_atomically,
};
use kernel_matrix_reports::text::{bench_table, printable};

use super::{DEFAULT_OUT, program, read, runner, say};

/// Time the built-in kernels with each nvcc of a run, on this machine's NVIDIA GPU
#[derive(clap::Args)]
#[command(
    after_help = "It exits with 1 if a toolkit is slower than an older one, or gives wrong numbers.

Example:
  kernel-matrix matrix builtin && kernel-matrix bench
  kernel-matrix-bundle/bench    # from a bundle"
)]
pub(crate) struct Args {
    /// The folder of a `matrix` run, or an unpacked bundle
    #[arg(default_value = DEFAULT_OUT)]
    dir: PathBuf,
    /// The file to write [default: DIR/bench.json]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub(crate) fn run(Args { dir, out }: Args) -> Result<Verdict> {
    let contents = match [MANIFEST, REPORT_FILE].map(|name| dir.join(name)) {
        [manifest, _] if manifest.exists() => read(&manifest, Bundle::parse)?,
        [_, report] if report.exists() => Bundle::of(&read(&report, Report::parse)?),
        _ => {
            let advice = format!("`{} matrix builtin` builds what there is to time", program());
            return Err(
                InputError(format!("{} is no run and no bundle; {advice}", dir.display())).into()
            );
        }
    };
    let out = out.unwrap_or(dir.join(BENCH_FILE));
    out_dir::require_replaceable(&out, BENCH_FILE)?;
    let timer = Runner { arguments: vec!["time-kernels".into()], ..runner()? };
    match bench::run(contents, &dir, &runner()?, &timer)? {
        Benched::Timed(bench) => {
            say(&bench_table(&bench));
            write_atomically(&out, serde_json::to_string_pretty(&bench)? + "\n")?;
            say(&format!("times: {}", out.display()));
            Ok(bench.verdict())
        }
        Benched::Wrong(cell) => {
            say(&format!("nothing was timed, since {} gives wrong numbers:", cell.id));
            cell.failures().for_each(|line| say(&format!("  {}", printable(&line))));
            Ok(Verdict::Broken)
        }
    }
}
