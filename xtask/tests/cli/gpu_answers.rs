//! The PTX executor against a real GPU's answers to the built-in cases.

use std::{fs, path::Path};

use kernel_matrix_cells::results::CaseStatus;
use kernel_matrix_numerics::{Outcome, STAND_IN};

use crate::project::Project;

const ANSWERS: &str = "tests/answers/builtin.txt";
const FORMAT: &str = "format: 1";
/// PTX leaves it to ptxas whether a plain `mul` and `add` are fused, and this forbids it.
const NVCC: &str = "nvcc -std=c++17 -Iinclude -Xcompiler=-fPIC -arch=sm_90 -fmad=false";

/// Whether PTX defines every bit of an output. Others come of approximate functions, of tensor
/// cores, or of atomics in any order.
fn is_defined(kernel: &str, case: &str, output: &str) -> bool {
    match kernel {
        "sinkhorn" => output == "iterations" || case.contains("/backward/"),
        _ => output != "grad_value",
    }
}

/// For each output: its name, and its digest or else some of its elements with their tolerances.
type Answers = Vec<(String, Result<u64, Vec<(f64, f64)>>)>;

/// The answers of `lib.so`, and the GPU's name.
fn answers(project: &Project, executor: &str, flags: &str) -> (Answers, Option<String>) {
    project.run(&format!("run-cases {executor} lib.so snapshots outcomes {flags}")).exits(0);
    let (mut answers, mut device) = (Vec::new(), None);
    for line in project.read("outcomes").lines() {
        let Outcome { result, outputs, .. } = serde_json::from_str(line).unwrap();
        assert_eq!(result.status, CaseStatus::Pass, "{result:?}");
        answers.extend(outputs.into_iter().map(|output| {
            let exact = is_defined(&result.kernel, &result.case, &output.name);
            let name = format!("{} {} {}", result.kernel, result.case, output.name);
            (name, if exact { Ok(output.digest) } else { Err(output.samples) })
        }));
        device = result.device;
    }
    (answers, device)
}

#[test]
fn the_executor_gives_the_gpus_answers() {
    let project = Project::copy_of("../kernels");
    let folders = project.run("toolchains install --cuda 13.0 --gcc 13").exits(0).stdout;
    let (cuda, gcc) = folders.trim().split_once('\n').unwrap();
    project.write("stand_in.c", STAND_IN);
    project.shell(&format!(
        "PATH='{cuda}/bin:{gcc}/programs':$PATH; {NVCC} --keep -c */*.cu; \
         g++ -shared -fPIC -I'{cuda}/include' -o lib.so *.o -x c stand_in.c"
    ));
    let (answers, _) = answers(&project, "ptx", &project.shell("printf -- '--ptx %s ' *.ptx"));

    let recorded = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(ANSWERS)).unwrap();
    assert_eq!(recorded.lines().next(), Some(FORMAT));
    let recorded: Vec<_> = recorded.lines().filter_map(|line| line.split_once(" =")).collect();
    assert!(recorded.len() > 400);
    // A case that was added since has no answer, and is held to its snapshot alone.
    let differs = |(name, gpu): &&(&str, &str)| match answers.iter().find(|(own, _)| own == name) {
        Some((_, Ok(digest))) => gpu.trim() != format!("{digest:016x}"),
        Some((_, Err(samples))) => {
            let gpu: Vec<f64> = gpu.split_whitespace().map(|word| word.parse().unwrap()).collect();
            let near =
                |((own, tolerance), gpu): (&(f64, f64), &f64)| (own - gpu).abs() <= *tolerance;
            gpu.len() != samples.len() || !samples.iter().zip(&gpu).all(near)
        }
        None => true,
    };
    let different: Vec<_> = recorded.iter().filter(differs).map(|(name, _)| name).collect();
    assert!(
        different.is_empty(),
        "if a kernel's arithmetic changed, record them again: {different:#?}"
    );
}

#[test]
#[ignore = "rewrites the answers, and needs a GPU of compute capability 9.0 and nvcc 13.0"]
fn record() {
    let project = Project::copy_of("../kernels");
    project.shell(&format!("{NVCC} -shared -o lib.so */*.cu"));
    let (answers, device) = answers(&project, "cuda", "");
    let mut text = format!("{FORMAT}\ndevice: {}\n", device.unwrap());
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
    fs::write(Path::new(env!("CARGO_MANIFEST_DIR")).join(ANSWERS), text).unwrap();
}
