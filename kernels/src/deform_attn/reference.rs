//! Calls the C reference, and bounds the rounding errors of any correct implementation.

use std::mem::MaybeUninit;

use crate::Dtype;
use crate::bindings::reference::{
    reference_deform_attn, reference_deform_attn_backward, reference_deform_attn_forward,
    reference_deform_attn_taps, reference_tap,
};

#[derive(Clone, Copy)]
pub(super) struct Level {
    pub(super) height: usize,
    pub(super) width: usize,
    pub(super) start: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub(super) batch: usize,
    pub(super) queries: usize,
    pub(super) heads: usize,
    pub(super) channels: usize,
    pub(super) points: usize,
    pub(super) levels: &'static [Level],
}

impl Sizes {
    pub(super) fn positions(&self) -> usize {
        self.levels.iter().map(|level| level.start + level.height * level.width).max().unwrap_or(0)
    }

    pub(super) fn value(&self) -> [usize; 4] {
        [self.batch, self.positions(), self.heads, self.channels]
    }

    pub(super) fn output(&self) -> [usize; 4] {
        [self.batch, self.queries, self.heads, self.channels]
    }

    pub(super) fn weights(&self) -> [usize; 5] {
        [self.batch, self.queries, self.heads, self.levels.len(), self.points]
    }

    pub(super) fn locations(&self) -> [usize; 6] {
        [self.batch, self.queries, self.heads, self.levels.len(), self.points, 2]
    }

    /// The width or height of the map that an element of `locations` is scaled by.
    pub(super) fn extent(&self, coordinate: usize) -> f64 {
        let level = self.levels[coordinate / 2 / self.points % self.levels.len()];
        [level.width, level.height][coordinate % 2] as f64
    }
}

#[derive(Clone)]
pub(super) struct Inputs {
    pub(super) sizes: Sizes,
    pub(super) value: Vec<f64>,
    pub(super) locations: Vec<f64>,
    pub(super) weights: Vec<f64>,
    pub(super) grad_output: Vec<f64>,
}

/// One number for each element of each output.
pub(super) struct Outputs {
    pub(super) output: Vec<f64>,
    pub(super) grad_value: Vec<f64>,
    pub(super) grad_locations: Vec<f64>,
    pub(super) grad_weights: Vec<f64>,
}

/// Roundings in a term before it is summed: the share, and the products with weight, value or
/// gradient, and map size.
const PRODUCTS: f64 = 4.0;

impl Inputs {
    pub(super) fn solve(&self) -> Outputs {
        let mut out = self.zeros();
        // SAFETY: `with_c` checks the inputs, and `zeros` sizes each output as its input.
        self.with_c(|problem| unsafe {
            reference_deform_attn_forward(problem, out.output.as_mut_ptr());
            reference_deform_attn_backward(
                problem,
                self.grad_output.as_ptr(),
                out.grad_value.as_mut_ptr(),
                out.grad_locations.as_mut_ptr(),
                out.grad_weights.as_mut_ptr(),
            );
        });
        out
    }

    /// First-order bounds, in units of the roundoff.
    ///
    /// Each output is a sum of terms `share * x`. Summed in any order, `n` of them err by at most
    /// `(n + PRODUCTS) * share * |x|` each; and the share itself is off by the sample's drift.
    pub(super) fn error_bounds(&self) -> Outputs {
        let Sizes { channels, points, levels, .. } = self.sizes;
        let samples_a_row = levels.len() * points;
        let output_roundings = (4 * samples_a_row) as f64 + PRODUCTS;
        let gradient_roundings = (4 * channels) as f64 + PRODUCTS;

        let taps = self.taps();
        let mut value_roundings = vec![PRODUCTS; self.value.len()];
        for tap in taps.iter().flatten() {
            value_roundings[tap.offset as usize] += 1.0;
        }

        let mut bounds = self.zeros();
        for (sample, taps) in taps.iter().enumerate() {
            let row = sample / samples_a_row * channels;
            let weight = self.weights[sample].abs();
            let drift = self.drift(2 * sample) + self.drift(2 * sample + 1);
            for tap in taps {
                let pixel = tap.offset as usize;
                let mut dot = 0.0;
                for channel in 0..channels {
                    let value = self.value[pixel + channel].abs();
                    let upstream = self.grad_output[row + channel].abs();
                    bounds.output[row + channel] +=
                        weight * value * (output_roundings * tap.share + drift);
                    bounds.grad_value[pixel + channel] +=
                        weight * upstream * (value_roundings[pixel] * tap.share + drift);
                    dot += value * upstream;
                }
                bounds.grad_weights[sample] += dot * (gradient_roundings * tap.share + drift);
                for (at, slope) in [(2 * sample, tap.slope_x), (2 * sample + 1, tap.slope_y)] {
                    let slope_error =
                        gradient_roundings * slope.abs() + self.sizes.extent(at) * drift;
                    bounds.grad_locations[at] += weight * dot * slope_error;
                }
            }
        }
        bounds
    }

    /// Bounds the error of a share along one axis: that of `location * extent - 0.5` in two
    /// roundings, of its fraction, and of one minus that.
    ///
    /// Panics if the error could carry the sample across a pixel's centre, where the gradient jumps.
    fn drift(&self, coordinate: usize) -> f64 {
        let pixel = self.locations[coordinate] * self.sizes.extent(coordinate) - 0.5;
        let drift = 2.0 * pixel.abs() + 3.0;
        let is_exact = f64::from(pixel as f32) == pixel;
        let is_clear = (pixel - pixel.round()).abs() > drift * Dtype::F32.unit_roundoff();
        assert!(is_exact || is_clear || pixel.is_nan(), "pixel {pixel} is too near a centre");
        drift
    }

    /// The pixels that each sample touches.
    fn taps(&self) -> Vec<Vec<reference_tap>> {
        let of_sample = |problem: &reference_deform_attn, sample| {
            let mut taps = [MaybeUninit::<reference_tap>::uninit(); 4];
            // SAFETY: `sample` indexes the weights, and the call writes as many taps as it returns.
            unsafe {
                let count = reference_deform_attn_taps(problem, sample, taps.as_mut_ptr().cast());
                taps[..count as usize].assume_init_ref().to_vec()
            }
        };
        let samples = 0..self.weights.len() as i64;
        self.with_c(|problem| samples.map(|sample| of_sample(problem, sample)).collect())
    }

    fn zeros(&self) -> Outputs {
        Outputs {
            output: vec![0.0; self.grad_output.len()],
            grad_value: vec![0.0; self.value.len()],
            grad_locations: vec![0.0; self.locations.len()],
            grad_weights: vec![0.0; self.weights.len()],
        }
    }

    /// Lends the inputs to C, once their lengths are seen to match their sizes.
    fn with_c<T>(&self, call: impl FnOnce(&reference_deform_attn) -> T) -> T {
        let sizes = &self.sizes;
        assert_eq!(self.value.len(), sizes.value().iter().product::<usize>());
        assert_eq!(self.locations.len(), sizes.locations().iter().product::<usize>());
        assert_eq!(self.weights.len(), sizes.weights().iter().product::<usize>());
        assert_eq!(self.grad_output.len(), sizes.output().iter().product::<usize>());
        let shapes: Vec<i64> = sizes
            .levels
            .iter()
            .flat_map(|level| [level.height as i64, level.width as i64])
            .collect();
        let starts: Vec<i64> = sizes.levels.iter().map(|level| level.start as i64).collect();
        call(&reference_deform_attn {
            batch: sizes.batch as i64,
            pixels: sizes.positions() as i64,
            heads: sizes.heads as i64,
            channels: sizes.channels as i64,
            queries: sizes.queries as i64,
            levels: sizes.levels.len() as i64,
            points: sizes.points as i64,
            value: self.value.as_ptr(),
            shapes: shapes.as_ptr(),
            level_start: starts.as_ptr(),
            locations: self.locations.as_ptr(),
            weights: self.weights.as_ptr(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Random;

    #[test]
    fn samples_centres_edges_and_the_outside_of_a_known_map() {
        let levels = &[Level { height: 2, width: 4, start: 0 }];
        let samples = [
            ([0.125, 0.25], 1.0),
            ([0.875, 0.25], 4.0),
            ([0.375, 0.75], 20.0),
            ([0.25, 0.5], (1.0 + 2.0 + 10.0 + 20.0) / 4.0),
            ([0.0, 0.75], 10.0 / 2.0),
            ([1.0, 1.0], 40.0 / 4.0),
            ([1.125, 0.5], 0.0),
            ([f64::NAN, 0.5], 0.0),
        ];
        let queries = samples.len();
        let inputs = Inputs {
            sizes: Sizes { batch: 1, queries, heads: 1, channels: 1, points: 1, levels },
            value: vec![1.0, 2.0, 3.0, 4.0, 10.0, 20.0, 30.0, 40.0],
            locations: samples.iter().flat_map(|(location, _)| *location).collect(),
            weights: vec![2.0; queries],
            grad_output: vec![1.0; queries],
        };
        assert_eq!(inputs.solve().output, samples.map(|(_, sampled)| 2.0 * sampled));
    }

    #[test]
    fn gradients_match_finite_differences() {
        const STEP: f64 = 1e-6;
        let levels =
            &[Level { height: 3, width: 4, start: 0 }, Level { height: 2, width: 1, start: 12 }];
        let sizes = Sizes { batch: 2, queries: 3, heads: 2, channels: 3, points: 2, levels };
        let mut random = Random::named("finite differences");
        let mut draw = |shape: &[usize], low| random.fill(shape, low, 1.2, &[Dtype::F64]);
        let inputs = Inputs {
            sizes,
            value: draw(&sizes.value(), -1.0),
            locations: draw(&sizes.locations(), -0.2),
            weights: draw(&sizes.weights(), -1.0),
            grad_output: draw(&sizes.output(), -1.0),
        };
        let check = |gradient: &[f64], input: fn(&mut Inputs) -> &mut Vec<f64>| {
            for (index, analytic) in gradient.iter().enumerate() {
                let [above, below] = [STEP, -STEP].map(|step| {
                    let mut moved = inputs.clone();
                    input(&mut moved)[index] += step;
                    let output = moved.solve().output;
                    output.iter().zip(&inputs.grad_output).map(|(y, g)| y * g).sum::<f64>()
                });
                let numeric = (above - below) / (2.0 * STEP);
                assert!((numeric - analytic).abs() < 1e-7, "[{index}]: {numeric} and {analytic}");
            }
        };
        let solved = inputs.solve();
        check(&solved.grad_value, |inputs| &mut inputs.value);
        check(&solved.grad_locations, |inputs| &mut inputs.locations);
        check(&solved.grad_weights, |inputs| &mut inputs.weights);
    }
}
