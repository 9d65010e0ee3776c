//! Problems for `km_sinkhorn_backward`, whose potentials are drawn like any other input.

use kernel_matrix_tensors::{Tensor, Value};

use super::{KERNEL, Sizes, reference};
use crate::bindings::{abi, dtype_code};
use crate::random::Random;
use crate::{Array, Case, Dtype, Expected, Problem};

pub(super) struct Backward {
    pub(super) name: &'static str,
    pub(super) sizes: Sizes,
    pub(super) dtypes: &'static [Dtype],
}

impl Backward {
    pub(super) fn problem(&self) -> Problem {
        let Sizes { batch, rows, columns } = self.sizes;
        let mut random = Random::named(self.name);
        let mut draw = |name, shape: &[usize]| {
            Tensor::from_f64(name, shape, random.fill(shape, -2.0, 2.0, self.dtypes))
        };
        let upstream = draw("grad_distance", &[batch]);
        let f = draw("source_potential", &[batch, rows]);
        let g = draw("target_potential", &[batch, columns]);
        let expect = |name, potential: &Tensor| {
            let rows: Vec<f64> = potential.values().map(Value::as_f64).collect();
            let pairs = upstream.values().zip(rows.chunks(potential.shape[1]));
            let values: Vec<f64> =
                pairs.flat_map(|(scale, row)| reference::gradient(scale.as_f64(), row)).collect();
            // One product, so one rounding.
            let bounds = values.iter().map(|value| value.abs()).collect();
            Expected::new(name, &potential.shape, values, bounds)
        };
        Problem {
            kernel: KERNEL,
            name: self.name,
            cases: self.dtypes.iter().map(|&dtype| self.case(dtype)).collect(),
            settings: "none".into(),
            outputs: vec![expect("grad_source", &f), expect("grad_target", &g)],
            inputs: vec![upstream, f, g],
        }
    }

    fn case(&self, dtype: Dtype) -> Case {
        let Sizes { batch, rows, columns } = self.sizes;
        let arrays = vec![
            Array::input("grad_distance", dtype),
            Array::input("source_potential", dtype),
            Array::input("target_potential", dtype),
            Array::output("grad_source", dtype),
            Array::output("grad_target", dtype),
        ];
        let name = format!("{}/backward/{dtype}", self.name);
        Case::new(name, "km_sinkhorn_backward", dtype, arrays, move |at| {
            abi::km_sinkhorn_backward_args {
                dtype: dtype_code(dtype),
                batch: batch as i64,
                source_bins: rows as i64,
                target_bins: columns as i64,
                grad_distance: at.of("grad_distance"),
                source_potential: at.of("source_potential"),
                target_potential: at.of("target_potential"),
                grad_source: at.of("grad_source"),
                grad_target: at.of("grad_target"),
            }
        })
    }
}
