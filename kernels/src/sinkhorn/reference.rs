//! Calls the C reference, and bounds the rounding errors of any correct implementation.

use crate::bindings::reference::{
    reference_sinkhorn, reference_sinkhorn_backward, reference_sinkhorn_forward,
};

/// One pair of histograms, with everything that its solution depends on.
#[derive(Clone, Copy)]
pub(super) struct Pair<'a> {
    pub(super) source: &'a [f64],
    pub(super) target: &'a [f64],
    pub(super) cost: &'a [f64],
    pub(super) epsilon: f64,
    pub(super) threshold: f64,
    pub(super) max_iter: i64,
}

/// One number for each element of each of a pair's outputs.
pub(super) struct Outputs {
    pub(super) distance: f64,
    pub(super) marginal_error: f64,
    pub(super) iterations: f64,
    pub(super) plan: Vec<f64>,
    pub(super) f: Vec<f64>,
    pub(super) g: Vec<f64>,
}

pub(super) struct Solution {
    pub(super) values: Outputs,
    /// First-order bounds, in units of the roundoff.
    pub(super) error_bounds: Outputs,
}

/// An `exp` and a `log`, each good to two units in the last place, which is four roundoffs.
const FUNCTIONS: f64 = 8.0;

impl Pair<'_> {
    pub(super) fn solve(&self) -> Solution {
        let (rows, columns) = (self.source.len(), self.target.len());
        assert_eq!(self.cost.len(), rows * columns);
        let problem = reference_sinkhorn {
            source_bins: rows as i64,
            target_bins: columns as i64,
            max_iter: self.max_iter,
            epsilon: self.epsilon,
            threshold: self.threshold,
            source: self.source.as_ptr(),
            target: self.target.as_ptr(),
            cost: self.cost.as_ptr(),
        };
        let (mut plan, mut f, mut g) =
            (vec![0.0; rows * columns], vec![0.0; rows], vec![0.0; columns]);
        // SAFETY: every array has the length that `reference.h` gives it.
        let summary = unsafe {
            reference_sinkhorn_forward(&problem, plan.as_mut_ptr(), f.as_mut_ptr(), g.as_mut_ptr())
        };
        let values = Outputs {
            distance: summary.distance,
            marginal_error: summary.marginal_error,
            iterations: summary.iterations as f64,
            plan,
            f,
            g,
        };
        Solution { error_bounds: self.error_bounds(&values, summary.largest_log), values }
    }

    /// Follows the absolute error of `log u` and `log v`, which is the relative error of `u` and `v`.
    ///
    /// A log-sum-exp never magnifies the error of its terms, so the errors of the updates add up.
    fn error_bounds(&self, values: &Outputs, largest_log: f64) -> Outputs {
        let bins = (self.source.len() + self.target.len()) as f64;
        // Weighted by their shares in a sum, its exponents are no larger than this: a route that
        // costs more than the scalings make up for carries next to nothing.
        let exponent = 2.0 * largest_log
            + largest_surprisal(self.source).max(largest_surprisal(self.target))
            + bins.max(1.0).ln();
        // Scaling the cost takes two roundings, adding the logarithm one, and the shift one.
        let term = 4.0 * exponent + FUNCTIONS;
        // An iteration has one sum over each side, and a normalised marginal is as good as a sum.
        let logs = values.iterations * (bins + 2.0 * term) + bins;
        let transported = 2.0 * logs + term;

        let routes = || values.plan.iter().zip(self.cost);
        let plan: Vec<f64> = routes()
            .map(|(&moved, cost)| match moved {
                0.0 => 0.0,
                _ => moved * (transported + 4.0 * cost.abs() / self.epsilon),
            })
            .collect();
        // Summed row by row or column by column.
        let distance = routes()
            .zip(&plan)
            .filter(|((_, cost), _)| cost.is_finite())
            .map(|((moved, cost), bound)| cost.abs() * (bound + moved * bins))
            .sum();
        // Centring subtracts a mean, which has the error of its terms and that of their sum.
        let potential = |live: usize| self.epsilon * (2.0 * logs + (live + 4) as f64 * largest_log);
        Outputs {
            distance,
            // The plan and the target each hold a mass of at most one.
            marginal_error: plan.iter().sum::<f64>() + 3.0 * bins,
            iterations: 0.0,
            plan,
            f: vec![potential(self.source.len()); self.source.len()],
            g: vec![potential(self.target.len()); self.target.len()],
        }
    }
}

/// `-log` of the smallest mass that a bin has, once the histogram is normalised.
fn largest_surprisal(histogram: &[f64]) -> f64 {
    let masses = || histogram.iter().filter(|&&mass| mass > 0.0);
    let total: f64 = masses().sum();
    masses().map(|mass| (total / mass).ln()).fold(0.0, f64::max)
}

pub(super) fn gradient(grad_distance: f64, potential: &[f64]) -> Vec<f64> {
    let mut gradient = vec![0.0; potential.len()];
    let bins = potential.len() as i64;
    // SAFETY: both arrays have `bins` elements.
    unsafe {
        reference_sinkhorn_backward(bins, grad_distance, potential.as_ptr(), gradient.as_mut_ptr())
    };
    gradient
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAIR: Pair<'static> = Pair {
        source: &[0.2, 0.5, 0.3],
        target: &[0.1, 0.4, 0.15, 0.35],
        cost: &[0.1, 0.9, 0.4, 0.7, 0.8, 0.0, 0.3, 0.5, 0.6, 0.2, 1.0, -0.1],
        epsilon: 0.25,
        threshold: 0.0,
        max_iter: 500,
    };

    #[track_caller]
    fn assert_close(found: &[f64], wanted: &[f64], tolerance: f64) {
        assert_eq!(found.len(), wanted.len());
        let close = found.iter().zip(wanted).all(|(a, b)| (a - b).abs() <= tolerance);
        assert!(close, "{found:?} is not {wanted:?}");
    }

    fn marginals(plan: &[f64]) -> (Vec<f64>, Vec<f64>) {
        let rows = plan.chunks(4).map(|row| row.iter().sum()).collect();
        (rows, (0..4).map(|j| plan.iter().skip(j).step_by(4).sum()).collect())
    }

    #[test]
    fn the_plan_has_the_clamped_and_normalised_marginals() {
        let solved = Pair { source: &[6.0, -1.0, 2.0], ..PAIR }.solve().values;
        let (rows, columns) = marginals(&solved.plan);
        assert_close(&rows, &[0.75, 0.0, 0.25], 1e-14);
        assert_close(&columns, PAIR.target, 1e-14);
        assert_eq!(solved.f[1], 0.0);
        assert_close(&[solved.f.iter().sum(), solved.g.iter().sum()], &[0.0, 0.0], 1e-14);
    }

    #[test]
    fn early_iterations_match_the_scaling_form() {
        let kernel = |i: usize, j: usize| (-PAIR.cost[4 * i + j] / PAIR.epsilon).exp();
        let mut u = [1.0; 3];
        for max_iter in 1..4 {
            let v = [0, 1, 2, 3]
                .map(|j| PAIR.target[j] / (0..3).map(|i| kernel(i, j) * u[i]).sum::<f64>());
            u = [0, 1, 2]
                .map(|i| PAIR.source[i] / (0..4).map(|j| kernel(i, j) * v[j]).sum::<f64>());
            let plan: Vec<f64> =
                (0..12).map(|k| u[k / 4] * kernel(k / 4, k % 4) * v[k % 4]).collect();
            let distance = plan.iter().zip(PAIR.cost).map(|(moved, cost)| moved * cost).sum();
            let error =
                marginals(&plan).1.iter().zip(PAIR.target).map(|(a, b)| (a - b).abs()).sum();

            let solved = Pair { max_iter, ..PAIR }.solve().values;
            assert_close(&solved.plan, &plan, 1e-14);
            assert_close(&[solved.distance, solved.marginal_error], &[distance, error], 1e-14);
        }
    }

    #[test]
    fn a_small_epsilon_approaches_the_exact_distance_on_a_line() {
        let cost: Vec<f64> = (0..12).map(|k: i32| f64::from((k / 4 - k % 4).abs())).collect();
        let solved = Pair { cost: &cost, epsilon: 1e-3, max_iter: 20_000, ..PAIR }.solve().values;
        // The area between the two cumulative distributions.
        assert_close(&[solved.distance], &[(0.2 - 0.1) + (0.7 - 0.5) + (1.0 - 0.65)], 1e-9);
    }

    #[test]
    fn stops_at_the_first_iteration_within_the_threshold() {
        let stopped = Pair { threshold: 1e-6, ..PAIR }.solve().values;
        let before = Pair { max_iter: stopped.iterations as i64 - 1, ..PAIR }.solve().values;
        assert!(stopped.marginal_error <= 1e-6 && before.marginal_error > 1e-6);
    }

    #[test]
    fn gradients_match_finite_differences_of_the_entropic_objective() {
        const STEP: f64 = 1e-5;
        let objective = |pair: Pair| {
            let solved = pair.solve().values;
            solved.distance
                + pair.epsilon * solved.plan.iter().map(|p| p * (p.ln() - 1.0)).sum::<f64>()
        };
        // Along the simplex: one bin gains what all give up in equal parts.
        let slopes = |histogram: &[f64], evaluate: &dyn Fn(&[f64]) -> f64| -> Vec<f64> {
            let slope = |bin: usize| {
                let [above, below] = [STEP, -STEP].map(|step| {
                    let mut moved: Vec<f64> =
                        histogram.iter().map(|mass| mass - step / histogram.len() as f64).collect();
                    moved[bin] += step;
                    3.0 * evaluate(&moved)
                });
                (above - below) / (2.0 * STEP)
            };
            (0..histogram.len()).map(slope).collect()
        };
        let solved = PAIR.solve().values;
        let by_source = slopes(PAIR.source, &|source| objective(Pair { source, ..PAIR }));
        let by_target = slopes(PAIR.target, &|target| objective(Pair { target, ..PAIR }));
        assert_close(&gradient(3.0, &solved.f), &by_source, 1e-7);
        assert_close(&gradient(3.0, &solved.g), &by_target, 1e-7);
    }
}
