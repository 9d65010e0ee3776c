//! Seeded inputs, the reference's answer to them, and the cases that share both.

use std::sync::LazyLock;

use kernel_matrix_tensors::{Dtype, Tensor, Value};

use crate::{Array, Case, Expected, Role, deform_attn, normalize, random, sinkhorn};

/// What one snapshot covers. Its inputs are exact in every dtype that its cases use.
pub struct Problem {
    pub kernel: &'static str,
    pub name: &'static str,
    pub cases: Vec<Case>,
    /// The options that are not arrays, as the snapshot shows them.
    pub(crate) settings: String,
    pub(crate) inputs: Vec<Tensor>,
    pub(crate) outputs: Vec<Expected>,
}

/// Every built-in problem, in the order in which they run.
pub fn problems() -> &'static [Problem] {
    static PROBLEMS: LazyLock<Vec<Problem>> = LazyLock::new(|| {
        deform_attn::problems().chain(sinkhorn::problems()).chain(normalize::problems()).collect()
    });
    &PROBLEMS
}

impl Problem {
    /// What an array holds when the call starts, or `None` for an output that holds nothing yet.
    pub fn contents(&self, array: &Array) -> Option<Vec<u8>> {
        let name = match array.role {
            Role::Input => array.name,
            Role::InPlace(input) => input,
            Role::Output => return None,
        };
        let input = self.inputs.iter().find(|input| input.name == name);
        Some(encode_exactly(
            array.dtype,
            input.expect("a case names its problem's inputs").values(),
        ))
    }

    pub fn size_in_bytes(&self, array: &Array) -> usize {
        let mut tensors =
            self.inputs.iter().chain(self.outputs.iter().map(|output| &output.tensor));
        let tensor = tensors.find(|tensor| tensor.name == array.name);
        tensor.expect("a case names its problem's arrays").len() * array.dtype.size()
    }

    /// Changes with any bit of any input.
    pub(crate) fn fingerprint(&self) -> u64 {
        let values = self.inputs.iter().flat_map(Tensor::values).map(Value::as_f64);
        // The bits of `f64::NAN` are not the same on every target.
        let bits = values.map(|value| if value.is_nan() { u64::MAX } else { value.to_bits() });
        random::hash(bits.flat_map(u64::to_le_bytes))
    }
}

/// Panics if a value would be rounded: the snapshot would then be that of other inputs.
pub(crate) fn encode_exactly(dtype: Dtype, values: impl Iterator<Item = Value>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for value in values {
        let start = bytes.len();
        let is_exact = value.encode(dtype, &mut bytes).is_ok()
            && Value::decode(dtype, &bytes[start..]).distance(value) == 0.0;
        assert!(is_exact, "{dtype} cannot hold the input {:e}", value.as_f64());
    }
    bytes
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    #[should_panic(expected = "bf16 cannot hold the input")]
    fn refuses_to_round_an_input() {
        encode_exactly(Dtype::Bf16, [Value::Float(0.1)].into_iter());
    }

    #[test]
    fn names_are_unique() {
        let mut snapshots = HashSet::new();
        let mut cases = HashSet::new();
        for problem in problems() {
            assert!(snapshots.insert(problem.snapshot_name()), "{}", problem.name);
            for case in &problem.cases {
                assert!(cases.insert((problem.kernel, &case.name)), "{}", case.name);
            }
        }
    }

    #[test]
    fn every_array_is_exact_in_its_dtype_and_every_output_is_checked() {
        for problem in problems() {
            let arrays: Vec<&Array> = problem.cases.iter().flat_map(|case| &case.arrays).collect();
            for array in &arrays {
                if let Some(bytes) = problem.contents(array) {
                    assert_eq!(bytes.len(), problem.size_in_bytes(array));
                }
            }
            for output in &problem.outputs {
                let writes =
                    |array: &&Array| array.name == output.name() && array.role != Role::Input;
                assert!(arrays.iter().any(writes), "{}: {}", problem.name, output.name());
            }
        }
    }
}
