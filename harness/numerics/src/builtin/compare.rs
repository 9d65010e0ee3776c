//! Compares every element of a case's outputs with the snapshot.

use kernel_matrix_kernels::{Array, Case, Expected, hash};

use crate::guarded::POISON;
use crate::verdict::{Summary, Verdict};

const SAMPLES: usize = 4;

pub(crate) fn outputs(case: &Case, outputs: &[(Array, Vec<u8>)], snapshot: &[Expected]) -> Verdict {
    let (mut faults, mut summaries) = (Vec::new(), Vec::new());
    let mut error_ratio = None;
    for (array, bytes) in outputs {
        let expected = snapshot.iter().find(|expected| expected.name() == array.name);
        let expected = expected.expect("a snapshot holds every output of its problem");
        let (values, dtype) = (expected.values(), array.dtype);
        assert_eq!(bytes.len(), values.len() * dtype.size());

        let mut wrong = 0;
        let mut first = None;
        let mut samples = Vec::new();
        for (index, (element, &wanted)) in bytes.chunks(dtype.size()).zip(values).enumerate() {
            let got = dtype.decode(element);
            let tolerance = expected.tolerance(index, case.arithmetic, dtype);
            let ratio = ratio(got, wanted, tolerance);
            if ratio.is_finite() && error_ratio.is_none_or(|largest| ratio > largest) {
                error_ratio = Some(ratio);
            }
            if got.is_finite() && index % values.len().div_ceil(SAMPLES) == 0 {
                samples.push((got, tolerance));
            }
            if ratio > 1.0 {
                wrong += 1;
                first.get_or_insert((index, element, tolerance));
            }
        }
        let (name, digest) = (array.name.to_owned(), hash(bytes.iter().copied()));
        summaries.push(Summary { name, digest, samples });
        if let Some((index, element, tolerance)) = first {
            let poisoned = element.iter().all(|&byte| byte == POISON);
            faults.push(format!(
                "{}{}: got {:?}{}, expected {:?}, tolerance {tolerance:.1e} ({wrong} of {} elements wrong)",
                array.name,
                expected.coordinates(index),
                dtype.decode(element),
                if poisoned { " (never written, or made from memory that was not)" } else { "" },
                values[index],
                values.len(),
            ));
        }
    }
    if faults.is_empty() {
        Verdict { error_ratio, outputs: summaries, ..Verdict::pass() }
    } else {
        Verdict { error_ratio, ..Verdict::fail(faults.join("; ")) }
    }
}

/// The error as a share of the tolerance. Never NaN, so that no comparison can let one through.
fn ratio(got: f64, wanted: f64, tolerance: f64) -> f64 {
    if got == wanted {
        return 0.0;
    }
    let ratio = (got - wanted).abs() / tolerance;
    if ratio.is_nan() { f64::INFINITY } else { ratio }
}

#[cfg(test)]
mod tests {
    use super::ratio;

    const INF: f64 = f64::INFINITY;

    #[test]
    fn only_a_finite_error_or_an_exact_match_is_within_a_tolerance() {
        for (got, wanted, tolerance, share) in [
            (1.25, 1.0, 0.5, 0.5),
            (0.0, 1.0, 0.5, 2.0),
            (7.0, 7.0, 0.0, 0.0),
            (8.0, 7.0, 0.0, INF),
            (INF, INF, 0.0, 0.0),
            (-INF, INF, 0.0, INF),
            (1e300, INF, 0.0, INF),
            (INF, 1.0, 0.5, INF),
            (f64::NAN, 1.0, 0.5, INF),
            (f64::NAN, INF, 0.0, INF),
        ] {
            assert_eq!(ratio(got, wanted, tolerance), share, "{got} for {wanted}");
        }
    }
}
