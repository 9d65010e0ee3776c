//! Holds every element of a tensor to the expected one.

use crate::{Tensor, Value};

pub struct Comparison {
    /// The largest finite error as a share of its tolerance.
    pub error_ratio: Option<f64>,
    pub mismatch: Option<Mismatch>,
}

/// The first element that is outside its tolerance.
pub struct Mismatch {
    pub index: usize,
    /// Such as `y[2,0]`.
    pub element: String,
    /// Both are spelled in the expected tensor's dtype.
    pub got: String,
    pub expected: String,
    tolerance: f64,
    wrong: usize,
    total: usize,
}

/// `tolerance` gives the largest error allowed at a flat index. Whatever it gives, a NaN or an
/// infinity matches only its like. Panics unless both tensors have as many elements.
pub fn compare(got: &Tensor, expected: &Tensor, tolerance: impl Fn(usize) -> f64) -> Comparison {
    let total = expected.len();
    assert_eq!(got.len(), total, "`{}` is compared with a tensor of another size", got.name);
    let (mut error_ratio, mut first, mut wrong) = (None, None, 0);
    for index in 0..total {
        let error = got.value(index).distance(expected.value(index));
        let tolerance = tolerance(index);
        let ratio = if error == 0.0 { 0.0 } else { error / tolerance };
        if ratio.is_finite() && error_ratio.is_none_or(|largest| ratio > largest) {
            error_ratio = Some(ratio);
        }
        let is_within = error.is_finite() && error <= tolerance;
        if !is_within {
            wrong += 1;
            first.get_or_insert((index, tolerance));
        }
    }
    let text = |value: Value| {
        let value = if expected.dtype.is_float() { Value::Float(value.as_f64()) } else { value };
        value.text(expected.dtype)
    };
    let mismatch = first.map(|(index, tolerance)| Mismatch {
        index,
        element: format!("{}{}", expected.name, expected.coordinates(index)),
        got: text(got.value(index)),
        expected: text(expected.value(index)),
        tolerance,
        wrong,
        total,
    });
    Comparison { error_ratio, mismatch }
}

impl Mismatch {
    /// Why a case fails. `remark` follows the wrong value.
    pub fn describe(&self, remark: &str) -> String {
        let Self { element, got, expected, tolerance, wrong, total, .. } = self;
        format!(
            "{element}: got {got}{remark}, expected {expected}, tolerance {tolerance:.1e} \
             ({wrong} of {total} elements wrong)"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::Snapshot;

    const INF: f64 = f64::INFINITY;
    const NAN: f64 = f64::NAN;

    #[test]
    fn only_a_finite_error_or_an_exact_match_is_within_a_tolerance() {
        for (got, expected, tolerance, ratio, passes) in [
            (1.25, 1.0, 0.5, Some(0.5), true),
            (1.5, 1.0, 0.5, Some(1.0), true),
            (0.0, 1.0, 0.5, Some(2.0), false),
            (7.0, 7.0, 0.0, Some(0.0), true),
            (8.0, 7.0, 0.0, None, false),
            (8.0, 7.0, NAN, None, false),
            (INF, INF, 0.0, Some(0.0), true),
            (-INF, INF, 0.0, None, false),
            (1e300, INF, 0.0, None, false),
            (INF, 1.0, INF, None, false),
            (NAN, 1.0, 0.5, None, false),
            (NAN, INF, 0.0, None, false),
            (NAN, NAN, 0.0, Some(0.0), true),
        ] {
            let [a, b] = [got, expected].map(|value| Tensor::from_f64("y", &[], vec![value]));
            let found = compare(&a, &b, |_| tolerance);
            let found = (found.error_ratio, found.mismatch.is_none());
            assert_eq!(found, (ratio, passes), "{got} for {expected}");
        }
    }

    #[test]
    fn the_first_wrong_element_is_spelled_as_the_snapshot_would() {
        for (got, expected, values) in [
            ("f32 [2]\n[0] 0 0.1", "f32 [2]\n[0] 0 2", "0.1!, expected 2.0"),
            ("f32 [2]\n[0] 0 0.1", "[2]\n[0] 0 2", "0.10000000149011612!, expected 2.0"),
            ("i64 [2]\n[0] 0 -3", "[2]\n[0] 0 2", "-3.0!, expected 2.0"),
            (
                "u64 [2]\n[0] 0 18446744073709551614",
                "u64 [2]\n[0] 0 18446744073709551615",
                "18446744073709551614!, expected 18446744073709551615",
            ),
        ] {
            let both = Snapshot::parse(&format!("format: 1\ny {got}\ny {expected}")).unwrap();
            let found = compare(&both.tensors[0], &both.tensors[1], |_| 0.5);
            assert_eq!(
                found.mismatch.unwrap().describe("!"),
                format!("y[1]: got {values}, tolerance 5.0e-1 (1 of 2 elements wrong)")
            );
        }
    }
}
