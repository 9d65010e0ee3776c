//! A GPU's answers to the built-in cases: what their recorder and their test share.

use kernel_matrix_cells::results::CaseStatus;
use kernel_matrix_numerics::Outcome;

pub(crate) const ANSWERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/answers/builtin.txt");
pub(crate) const FORMAT: &str = "format: 1";
/// PTX leaves it to ptxas whether a plain `mul` and `add` are fused, and this forbids it.
pub(crate) const NVCC: &str = "nvcc -std=c++17 -Iinclude -Xcompiler=-fPIC -arch=sm_90 -fmad=false";

/// Whether PTX defines every bit of an output. Others come of approximate functions, of tensor
/// cores, or of atomics in any order.
fn is_defined(kernel: &str, case: &str, output: &str) -> bool {
    match kernel {
        "sinkhorn" => output == "iterations" || case.contains("/backward/"),
        _ => output != "grad_value",
    }
}

/// For each output: its name, and its digest or else some of its elements with their tolerances.
pub(crate) type Answers = Vec<(String, Result<u64, Vec<(f64, f64)>>)>;

/// The answers in what `run-cases` wrote, and the GPU's name. Every case must have passed.
pub(crate) fn answers(outcomes: &str) -> (Answers, Option<String>) {
    let (mut answers, mut device) = (Vec::new(), None);
    for line in outcomes.lines() {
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
