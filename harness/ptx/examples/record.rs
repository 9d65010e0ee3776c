//! Records a GPU's answers for the tests, and shows where the executor differs from them.
//!
//! It needs a device of compute capability 9.0, and `ptxas` on PATH. Options:
//!
//! - `--to FILE`: write there, and not to `tests/gpu/answers.txt`.
//! - `--keep FILE`: also write every output in full.
//! - `--from FILE`: take the outputs from such a file, on a machine with no GPU.

#[path = "../tests/gpu/answers.rs"]
mod answers;
#[path = "../tests/gpu/cases/mod.rs"]
mod cases;

use std::collections::HashMap;
use std::error::Error;
use std::fs;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::sync::Arc;

use cudarc::driver::{CudaContext, DevicePtr, result, sys};
use rayon::prelude::*;

use self::cases::{Case, Check, TRAPPED, same_nan};

type Fallible<T> = Result<T, Box<dyn Error + Send + Sync>>;

fn main() -> Fallible<ExitCode> {
    let mut options = HashMap::new();
    let mut arguments = std::env::args().skip(1);
    while let Some(name) = arguments.next() {
        let value = arguments.next().filter(|_| ["--to", "--keep", "--from"].contains(&&*name));
        options.insert(name, value.ok_or("usage: record [--to FILE] [--keep FILE | --from FILE]")?);
    }
    let cases = cases::all();
    let full = match options.get("--from") {
        Some(path) => fs::read_to_string(path)?,
        None => ask_the_gpu(&cases)?,
    };
    if let Some(path) = options.get("--keep") {
        fs::write(path, &full)?;
    }
    let (outputs, mut failures) = (answers::parse(&full), 0);
    let mut text: String = full.split_inclusive('\n').take(2).collect();
    for case in &cases {
        let found = outputs.get(&*case.name).filter(|words| words[0] == answers::question(case));
        let problem = found.map_or(Some("no answer".to_owned()), |words| {
            text += &line(case, &answers::kept(case, &words[1..]));
            compare(case, &words[1..])
        });
        if let Some(problem) = problem {
            println!("{}: {problem}", case.name);
            failures += 1;
        }
    }
    let default = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/gpu/answers.txt");
    fs::write(options.get("--to").map_or(default, String::as_str), text)?;
    println!("{} cases, of which {failures} differ or have no answer", cases.len());
    Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn line(case: &Case, words: &[u64]) -> String {
    let words: Vec<_> = words.iter().map(|word| format!("{word:x}")).collect();
    format!("{} {:x} {}\n", case.name, answers::question(case), words.join(" "))
}

fn compare(case: &Case, theirs: &[u64]) -> Option<String> {
    let ours = match case.execute() {
        Ok(ours) => ours,
        Err(error) => return Some(error.to_string()),
    };
    let [ours, theirs]: [Vec<_>; 2] = [&ours, theirs].map(|words| match case.check {
        Check::Exact(ty) => words.iter().map(|&word| same_nan(word, ty)).collect(),
        Check::Near(_) => words.to_vec(),
    });
    let differences = answers::differences(case, &ours, &theirs);
    let threads = case.launch.grid.iter().chain(&case.launch.block).product::<u32>() as usize;
    let example = |&at: &usize| {
        let (thread, word) = (at / (case.outputs / threads), at % (case.outputs / threads));
        let input = case.input.chunks(case.input.len() / threads).nth(thread).unwrap_or_default();
        let [ours, theirs] =
            [&ours, &theirs].map(|words| words.get(at).copied().unwrap_or(TRAPPED));
        format!(
            "\n  thread {thread} word {word}: from {input:x?} ours {ours:x}, the GPU's {theirs:x}"
        )
    };
    let examples: String = differences.iter().take(4).map(example).collect();
    (!differences.is_empty()).then(|| format!("{} words differ{examples}", differences.len()))
}

fn ask_the_gpu(cases: &[Case]) -> Fallible<String> {
    // SAFETY: this only loads the driver's library, without which any other call panics.
    if !unsafe { sys::is_culib_present() } {
        return Err("no NVIDIA driver: libcuda.so cannot be loaded".into());
    }
    let (context, folder) = (CudaContext::new(0)?, tempfile::tempdir()?);
    let cubin = |index: usize| folder.path().join(format!("{index}.cubin"));
    let assembled: Vec<_> =
        cases.par_iter().enumerate().map(|(index, case)| assemble(case, &cubin(index))).collect();
    let version = String::from_utf8(Command::new("ptxas").arg("--version").output()?.stdout)?;
    let version =
        version.split(", ").last().and_then(|rest| rest.lines().next()).unwrap_or_default();
    let mut text = format!("{}\n{}, ptxas {version}\n", answers::VERSION, context.name()?);
    for (index, (case, assembled)) in cases.iter().zip(assembled).enumerate() {
        match assembled.and_then(|()| run(&context, case, &cubin(index))) {
            Ok(output) => text += &line(case, &output),
            Err(error) => eprintln!("{}: {error}", case.name),
        }
    }
    Ok(text)
}

fn assemble(case: &Case, cubin: &Path) -> Fallible<()> {
    let source = cubin.with_extension("ptx");
    fs::write(&source, &case.ptx)?;
    let mut command = Command::new("ptxas");
    command.args(["-arch=sm_90", "-e", case.kernel, "-o"]).args([cubin, &source]);
    let output = command.output().map_err(|error| format!("cannot run ptxas: {error}"))?;
    if output.status.success() {
        Ok(())
    } else {
        Err(String::from_utf8_lossy(&output.stderr).into())
    }
}

fn run(context: &Arc<CudaContext>, case: &Case, cubin: &Path) -> Fallible<Vec<u64>> {
    let stream = context.default_stream();
    let buffers = [stream.clone_htod(&case.input)?, stream.alloc_zeros(case.outputs)?];
    let addresses =
        buffers.iter().map(|buffer| buffer.device_ptr(&stream).0.to_le_bytes().to_vec());
    let mut arguments: Vec<_> = addresses.chain(case.launch.arguments.clone()).collect();
    let mut pointers: Vec<_> =
        arguments.iter_mut().map(|bytes| bytes.as_mut_ptr().cast()).collect();
    let (image, name) = (fs::read(cubin)?, std::ffi::CString::new(case.kernel)?);
    let (grid, block) = (case.launch.grid.into(), case.launch.block.into());
    let shared = case.launch.dynamic_shared as u32;
    // SAFETY: the image is a cubin, and the executor finds that the arguments fit its kernel and
    // that it stays within its buffers.
    unsafe {
        let module = result::module::load_data(image.as_ptr().cast())?;
        let kernel = result::module::get_function(module, name)?;
        result::launch_kernel(kernel, grid, block, shared, stream.cu_stream(), &mut pointers)?;
        match stream.synchronize() {
            Err(error) if error.0 == sys::CUresult::CUDA_ERROR_LAUNCH_FAILED => {
                return Ok(vec![TRAPPED]);
            }
            other => other?,
        }
        result::module::unload(module)?;
    }
    Ok(stream.clone_dtoh(&buffers[1])?)
}
