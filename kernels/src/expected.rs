//! What a reference computed, and the tolerance of each element.

use kernel_matrix_tensors::{Dtype, Tensor};

/// The right values of one output, and how far from each a correct kernel can be.
#[derive(Clone, Debug)]
pub struct Expected {
    name: &'static str,
    pub(crate) tensor: Tensor,
    /// For each element: arithmetic with unit roundoff `u` errs by at most `u` times this.
    error_bounds: Vec<f64>,
}

impl Expected {
    pub(crate) fn new(
        name: &'static str,
        shape: &[usize],
        values: Vec<f64>,
        error_bounds: Vec<f64>,
    ) -> Self {
        assert_eq!(values.len(), error_bounds.len(), "`{name}` needs one bound an element");
        for (value, bound) in values.iter().zip(&error_bounds) {
            let is_bounded = value.is_finite() && (0.0..f64::INFINITY).contains(bound);
            assert!(
                is_bounded || value.is_infinite(),
                "`{name}` holds {value}, bounded by {bound}"
            );
        }
        Self { name, tensor: Tensor::from_f64(name, shape, values), error_bounds }
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Of f64, with no NaN.
    pub fn tensor(&self) -> &Tensor {
        &self.tensor
    }

    /// The largest error allowed in an element that is computed in `arithmetic` and stored as
    /// `stored`. Always finite, and 0 for an integer or an infinity.
    pub fn tolerance(&self, index: usize, arithmetic: Dtype, stored: Dtype) -> f64 {
        let value = self.tensor.value(index).as_f64();
        if value.is_infinite() || !stored.is_float() {
            return 0.0;
        }
        // The reference rounds too, and a result below the normal range may be flushed to zero.
        let roundoff = arithmetic.unit_roundoff() + Dtype::F64.unit_roundoff();
        let computing = self.error_bounds[index] * roundoff + arithmetic.smallest_normal();
        computing + stored.ulp(value.abs() + computing) / 2.0
    }
}
