//! Named arrays, and the tolerance of those that a reference computed.

use crate::Dtype;

#[derive(Clone, Debug)]
pub(crate) struct Tensor {
    pub(crate) name: &'static str,
    pub(crate) shape: Vec<usize>,
    pub(crate) values: Vec<f64>,
}

impl Tensor {
    pub(crate) fn new(name: &'static str, shape: &[usize], values: Vec<f64>) -> Self {
        assert_eq!(values.len(), shape.iter().product(), "`{name}` does not fill {shape:?}");
        Self { name, shape: shape.to_vec(), values }
    }

    /// Spells a flat index as coordinates, such as `[2,0,5]`.
    pub(crate) fn coordinates(&self, index: usize) -> String {
        let mut text = String::from("[");
        let mut stride = self.values.len();
        for (axis, &size) in self.shape.iter().enumerate() {
            stride /= size;
            if axis > 0 {
                text.push(',');
            }
            text += &(index / stride % size).to_string();
        }
        text + "]"
    }
}

/// The right values of one output, and how far from each a correct kernel can be.
#[derive(Clone, Debug)]
pub struct Expected {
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
        Self { tensor: Tensor::new(name, shape, values), error_bounds }
    }

    pub fn name(&self) -> &'static str {
        self.tensor.name
    }

    /// Every element, in row-major order. None is NaN.
    pub fn values(&self) -> &[f64] {
        &self.tensor.values
    }

    /// Spells a flat index as coordinates, such as `[2,0,5]`.
    pub fn coordinates(&self, index: usize) -> String {
        self.tensor.coordinates(index)
    }

    /// The largest error allowed in an element that is computed in `arithmetic` and stored as
    /// `stored`. Always finite, and 0 for an integer or an infinity.
    pub fn tolerance(&self, index: usize, arithmetic: Dtype, stored: Dtype) -> f64 {
        let value = self.tensor.values[index];
        if value.is_infinite() || stored.unit_roundoff() == 0.0 {
            return 0.0;
        }
        // The reference rounds too, and a result below the normal range may be flushed to zero.
        let roundoff = arithmetic.unit_roundoff() + Dtype::F64.unit_roundoff();
        let computing = self.error_bounds[index] * roundoff + arithmetic.smallest_normal();
        computing + stored.ulp(value.abs() + computing) / 2.0
    }
}
