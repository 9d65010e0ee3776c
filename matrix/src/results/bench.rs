//! `bench.json`: each kernel's time with each toolkit, and which toolkits made it slower.

use serde::{Deserialize, Serialize};

use super::Verdict;

pub const BENCH_FILE: &str = "bench.json";
const FORMAT: u64 = 1;
/// Where code and data lie in memory moves a time a little, and alike in every round.
const LEAST_NOISE: f64 = 0.03;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bench {
    bench_format: u64,
    pub device: String,
    pub ceilings: Ceilings,
    /// Oldest first.
    pub toolkits: Vec<String>,
    pub timings: Vec<Timing>,
}

/// The most that the GPU did in a second, in this run.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ceilings {
    pub bytes: f64,
    pub fmas: f64,
    pub exps: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Timing {
    pub kernel: String,
    pub workload: String,
    /// The size of its inputs and outputs, and the arithmetic that it cannot do without.
    pub bytes: f64,
    pub fmas: f64,
    pub exps: f64,
    /// For each toolkit, the time of a call in each round.
    pub microseconds: Vec<Vec<f64>>,
}

/// A toolkit that is slower than another by more than the noise.
#[derive(Debug, PartialEq)]
pub struct Slowdown {
    pub slow: usize,
    pub fast: usize,
    pub ratio: f64,
}

impl Bench {
    pub fn new(
        device: String,
        ceilings: Ceilings,
        toolkits: Vec<String>,
        timings: Vec<Timing>,
    ) -> Self {
        Self { bench_format: FORMAT, device, ceilings, toolkits, timings }
    }

    /// It is a breakage when a toolkit is slower than an older one.
    pub fn verdict(&self) -> Verdict {
        let regressed = self.timings.iter().flat_map(Timing::slowdowns).any(|s| s.is_regression());
        if regressed { Verdict::Broken } else { Verdict::AsExpected }
    }
}

impl Slowdown {
    pub fn is_regression(&self) -> bool {
        self.fast < self.slow
    }
}

impl Timing {
    /// The least time that a ceiling allows, and which ceiling that is.
    pub fn floor(&self, ceilings: Ceilings) -> (f64, &'static str) {
        let floors = [(self.fmas / ceilings.fmas, "fma"), (self.exps / ceilings.exps, "exp")];
        let higher = |a: (f64, _), b: (f64, _)| if b.0 > a.0 { b } else { a };
        let (seconds, bound) =
            floors.into_iter().fold((self.bytes / ceilings.bytes, "memory"), higher);
        (seconds * 1e6, bound)
    }

    /// A toolkit's median, and the distance between its quartiles as a share of that.
    pub fn typical(&self, toolkit: usize) -> (f64, f64) {
        let mut samples = self.microseconds[toolkit].clone();
        samples.sort_by(f64::total_cmp);
        let [low, median, high] = [1, 2, 3].map(|quarter| samples[samples.len() * quarter / 4]);
        (median, (high - low) / median)
    }

    /// For each slow toolkit, the older one that it falls furthest behind, or else the newer.
    pub fn slowdowns(&self) -> Vec<Slowdown> {
        let toolkits = 0..self.microseconds.len();
        let against = |slow, fast| {
            let ((time, spread), (other, other_spread)) = (self.typical(slow), self.typical(fast));
            let ratio = time / other;
            let noise = 1.0 + LEAST_NOISE + spread + other_spread;
            if ratio > noise { Some(Slowdown { slow, fast, ratio }) } else { None }
        };
        let worst = |slow| {
            let all = toolkits.clone().filter_map(|fast| against(slow, fast));
            all.max_by(|a, b| {
                a.is_regression().cmp(&b.is_regression()).then(a.ratio.total_cmp(&b.ratio))
            })
        };
        toolkits.clone().filter_map(worst).collect()
    }
}
