//! Records a GPU's answers to the built-in cases in `tests/answers/builtin.txt`.
//!
//! It needs a GPU of compute capability 9.0, and nvcc 13.0 on `PATH`.

#[path = "../tests/answers/mod.rs"]
mod answers;

use std::{path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use fs_err as fs;

use crate::answers::{ANSWERS, FORMAT, NVCC, answers};

fn main() -> Result<()> {
    let kernels = Path::new(env!("CARGO_MANIFEST_DIR")).join("../kernels");
    let work = tempfile::tempdir()?;
    let (library, outcomes) = (work.path().join("lib.so"), work.path().join("outcomes"));

    let mut nvcc = Command::new("sh");
    nvcc.args(["-c", &format!("{NVCC} -shared -o \"$0\" */*.cu")]).arg(&library);
    ensure!(nvcc.current_dir(&kernels).status()?.success(), "nvcc did not build the kernels");
    let mut run = Command::new(env!("CARGO"));
    run.args(["xtask", "run-cases", "cuda"]).arg(&library).arg("snapshots").arg(&outcomes);
    ensure!(run.current_dir(&kernels).status()?.success(), "the cases could not be run");

    let (answers, device) = answers(&fs::read_to_string(outcomes)?);
    let mut text = format!("{FORMAT}\ndevice: {}\n", device.context("no case ran on a GPU")?);
    for (name, answer) in answers {
        text += &match answer {
            Ok(digest) => format!("{name} = {digest:016x}\n"),
            Err(samples) => {
                let words: String =
                    samples.iter().map(|(value, _)| format!(" {value:e}")).collect();
                format!("{name} ={words}\n")
            }
        };
    }
    Ok(fs::write(ANSWERS, text)?)
}
