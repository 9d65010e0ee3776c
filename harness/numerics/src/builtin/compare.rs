//! Compares every element of a case's outputs with the snapshot.

use kernel_matrix_kernels::{Array, Case, Expected, hash};
use kernel_matrix_tensors::{Tensor, compare};

use crate::guarded::POISON;
use crate::verdict::{Summary, Verdict};

const SAMPLES: usize = 4;

pub(crate) fn outputs(
    case: &Case,
    outputs: Vec<(Array, Vec<u8>)>,
    snapshot: &[Expected],
) -> Verdict {
    let (mut faults, mut summaries) = (Vec::new(), Vec::new());
    let mut error_ratio = None;
    for (array, bytes) in outputs {
        let expected = snapshot.iter().find(|expected| expected.name() == array.name);
        let expected = expected.expect("a snapshot holds every output of its problem");
        let got =
            Tensor { bytes, ..Tensor::unfilled(array.name, array.dtype, &expected.tensor().shape) };
        let tolerance = |index| expected.tolerance(index, case.arithmetic, array.dtype);
        let comparison = compare(&got, expected.tensor(), tolerance);
        if comparison.error_ratio > error_ratio {
            error_ratio = comparison.error_ratio;
        }
        if let Some(mismatch) = comparison.mismatch {
            let poisoned = got.element(mismatch.index).iter().all(|&byte| byte == POISON);
            let remark = " (never written, or made from memory that was not)";
            faults.push(mismatch.describe(if poisoned { remark } else { "" }));
        }
        summaries.push(summarize(&got, tolerance));
    }
    if faults.is_empty() {
        Verdict { error_ratio, outputs: summaries, ..Verdict::pass() }
    } else {
        Verdict { error_ratio, ..Verdict::fail(faults.join("; ")) }
    }
}

fn summarize(output: &Tensor, tolerance: impl Fn(usize) -> f64) -> Summary {
    let samples = (0..output.len())
        .step_by(output.len().div_ceil(SAMPLES).max(1))
        .map(|index| (output.value(index).as_f64(), tolerance(index)))
        .filter(|(value, _)| value.is_finite())
        .collect();
    Summary { name: output.name.clone(), digest: hash(output.bytes.iter().copied()), samples }
}
