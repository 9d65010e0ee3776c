use std::{env, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use kernel_matrix_cells::{InputError, results::Verdict};
use kernel_matrix_harness::{Home, Store, libclang};

use crate::progress;

/// In a checkout: regenerate the Rust bindings of the kernels' C headers
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo xtask codegen --check")]
pub(crate) struct Args {
    /// Write nothing, and fail if the bindings are out of date
    #[arg(long)]
    check: bool,
}

pub(crate) fn run(args: Args) -> Result<Verdict> {
    let is_checkout = |top: &Path| top.join("kernels/src/bin/codegen").is_dir();
    ensure!(
        env::current_dir()?.ancestors().any(is_checkout),
        InputError::new("codegen works only inside a checkout of kernel-matrix")
    );
    let store = Store::new(Home::from_env()?, progress::observer());
    // bindgen is built only here, to keep the first `cargo xtask` short.
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["run", "--quiet", "--package", "kernel-matrix-kernels", "--features", "codegen"]);
    cargo.args(["--bin", "codegen", "--"]).args(args.check.then_some("--check"));
    let status =
        cargo.env("LIBCLANG_PATH", libclang(&store)?).status().context("cannot start cargo")?;
    Ok(if status.success() { Verdict::AsExpected } else { Verdict::Broken })
}
