//! Calls the C reference, and bounds the rounding errors of any correct implementation.

use super::{Layout, Sizes};
use crate::bindings::reference::{reference_normalize, reference_normalize_forward};

#[derive(Clone, Copy)]
pub(super) struct Inputs<'a> {
    pub(super) sizes: Sizes,
    pub(super) layout: Layout,
    /// Whether the input is bytes, and the output NCHW whatever the input's layout.
    pub(super) fused: bool,
    /// One value, or one a channel, like `stddev`.
    pub(super) mean: &'a [f64],
    pub(super) stddev: &'a [f64],
    pub(super) input: &'a [f64],
}

impl Inputs<'_> {
    pub(super) fn output_layout(&self) -> Layout {
        if self.fused { Layout::Nchw } else { self.layout }
    }

    pub(super) fn solve(&self) -> Vec<f64> {
        let Sizes { batch, channels, pixels } = self.sizes;
        assert_eq!(self.input.len(), batch * channels * pixels);
        let [mean, stddev] = [self.mean, self.stddev]
            .map(|values| (0..channels).map(|c| values[c % values.len()]).collect::<Vec<_>>());
        let problem = reference_normalize {
            batch: batch as i64,
            channels: channels as i64,
            pixels: pixels as i64,
            input_is_nhwc: (self.layout == Layout::Nhwc).into(),
            output_is_nhwc: (self.output_layout() == Layout::Nhwc).into(),
            full_scale: if self.fused { 255.0 } else { 1.0 },
            mean: mean.as_ptr(),
            stddev: stddev.as_ptr(),
            input: self.input.as_ptr(),
        };
        let mut output = vec![0.0; self.input.len()];
        // SAFETY: the statistics have one value a channel, and both images have the stated size.
        unsafe { reference_normalize_forward(&problem, output.as_mut_ptr()) };
        output
    }

    /// First-order bounds, in units of the roundoff.
    ///
    /// The subtraction and the division each round once, relative to the result. The fused form
    /// rounds `input / 255` before the mean cancels any of it.
    pub(super) fn error_bounds(&self, output: &[f64]) -> Vec<f64> {
        let mut bounds: Vec<f64> = output.iter().map(|value| 2.0 * value.abs()).collect();
        if self.fused {
            for (bound, scaled) in bounds.iter_mut().zip(Self { mean: &[0.0], ..*self }.solve()) {
                *bound += scaled.abs();
            }
        }
        bounds
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_layout_finds_its_channels() {
        let nchw = Inputs {
            sizes: Sizes { batch: 1, channels: 2, pixels: 3 },
            layout: Layout::Nchw,
            fused: false,
            mean: &[1.0, 5.0],
            stddev: &[2.0, -0.5],
            input: &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0],
        };
        assert_eq!(nchw.solve(), [0.0, 0.5, 1.0, 2.0, 0.0, -2.0]);
        let nhwc = Inputs { layout: Layout::Nhwc, ..nchw };
        assert_eq!(nhwc.solve(), [0.0, 6.0, 1.0, 2.0, 2.0, -2.0]);
        let fused = Inputs { fused: true, input: &[0.0, 255.0, 255.0, 0.0, 0.0, 0.0], ..nhwc };
        assert_eq!(fused.solve(), [-0.5, 0.0, -0.5, 8.0, 10.0, 10.0]);
    }
}
