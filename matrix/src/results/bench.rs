//! `bench.json`: each kernel's time with each toolkit, and which toolkits made it slower.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Verdict, phrases::printable};

pub const BENCH_FILE: &str = "bench.json";
const FORMAT: u64 = 1;
/// Where code and data lie in memory moves a time a little, and alike in every round.
const LEAST_NOISE: f64 = 0.03;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bench {
    bench_format: u64,
    device: String,
    ceilings: Ceilings,
    /// Oldest first.
    toolkits: Vec<String>,
    timings: Vec<Timing>,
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
struct Slowdown {
    slow: usize,
    fast: usize,
    ratio: f64,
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
    fn is_regression(&self) -> bool {
        self.fast < self.slow
    }
}

impl Timing {
    /// The least time that a ceiling allows, and which ceiling that is.
    fn floor(&self, ceilings: Ceilings) -> (f64, &'static str) {
        let floors = [(self.fmas / ceilings.fmas, "fma"), (self.exps / ceilings.exps, "exp")];
        let higher = |a: (f64, _), b: (f64, _)| if b.0 > a.0 { b } else { a };
        let (seconds, bound) =
            floors.into_iter().fold((self.bytes / ceilings.bytes, "memory"), higher);
        (seconds * 1e6, bound)
    }

    /// A toolkit's median, and the distance between its quartiles as a share of that.
    fn typical(&self, toolkit: usize) -> (f64, f64) {
        let mut samples = self.microseconds[toolkit].clone();
        samples.sort_by(f64::total_cmp);
        let [low, median, high] = [1, 2, 3].map(|quarter| samples[samples.len() * quarter / 4]);
        (median, (high - low) / median)
    }

    /// For each slow toolkit, the older one that it falls furthest behind, or else the newer.
    fn slowdowns(&self) -> Vec<Slowdown> {
        let toolkits = 0..self.microseconds.len();
        let against = |slow, fast| {
            let ((time, spread), (other, other_spread)) = (self.typical(slow), self.typical(fast));
            let ratio = time / other;
            (ratio > 1.0 + LEAST_NOISE + spread + other_spread).then_some(Slowdown {
                slow,
                fast,
                ratio,
            })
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

impl fmt::Display for Bench {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Ceilings { bytes, fmas, exps } = self.ceilings;
        let [bytes, fmas, exps] = [bytes, fmas, exps].map(|rate| rate / 1e12);
        let toolkits: Vec<_> = self.toolkits.iter().map(|name| printable(name)).collect();
        writeln!(
            f,
            "{}: copy {bytes:.2} TB/s, {fmas:.1} T fma/s, {exps:.2} T exp/s",
            printable(&self.device)
        )?;
        writeln!(f, "Median microseconds a call, and the floor as a share of that.\n")?;
        let names: String = toolkits.iter().map(|name| format!("{name:>17} ")).collect();
        writeln!(f, "{:<36}{:>16}{}", "", "floor", names.trim_end())?;
        let mut findings = Vec::new();
        for timing in &self.timings {
            let name = format!("{} {}", timing.kernel, timing.workload);
            let ((floor, bound), slowdowns) = (timing.floor(self.ceilings), timing.slowdowns());
            let column = |toolkit| {
                let (median, _) = timing.typical(toolkit);
                let mark = if slowdowns.iter().any(|s| s.slow == toolkit) { '!' } else { ' ' };
                format!("{median:>12.1} {:>3.0}%{mark}", 100.0 * floor / median)
            };
            let columns: String = (0..toolkits.len()).map(column).collect();
            writeln!(f, "{name:<36}{floor:>9.1} {bound:<6}{}", columns.trim_end())?;
            findings.extend(slowdowns.iter().map(|s| {
                let word = if s.is_regression() { "REGRESSION" } else { "slower" };
                let (slow, fast, percent) =
                    (&toolkits[s.slow], &toolkits[s.fast], 100.0 * (s.ratio - 1.0));
                format!("{word}: {name} takes {percent:.0}% longer with {slow} than with {fast}")
            }));
        }
        match (toolkits.len(), findings.is_empty()) {
            (..2, _) => write!(f, "\nWith one toolkit there is nothing to compare."),
            (_, true) => write!(f, "\nNo toolkit is slower than another by more than the noise."),
            _ => write!(f, "\n{}", findings.join("\n")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bench(old: [f64; 5], new: [f64; 5]) -> Bench {
        let (kernel, workload, microseconds) =
            ("k".to_owned(), "w".to_owned(), vec![old.into(), new.into()]);
        let timing = Timing { kernel, workload, bytes: 1e8, fmas: 2e9, exps: 0.0, microseconds };
        let ceilings = Ceilings { bytes: 4e12, fmas: 4e13, exps: 4e12 };
        Bench::new("card".into(), ceilings, vec!["old".into(), "new".into()], vec![timing])
    }

    #[test]
    fn only_a_slowdown_beyond_the_noise_is_flagged() {
        let steady = [100.0; 5];
        for (new, verdict, words) in [
            (
                [110.0; 5],
                Verdict::Broken,
                "REGRESSION: k w takes 10% longer with new than with old",
            ),
            ([102.0; 5], Verdict::AsExpected, "No toolkit is slower"),
            ([100.0, 100.0, 100.0, 100.0, 900.0], Verdict::AsExpected, "No toolkit is slower"),
            ([90.0, 95.0, 110.0, 120.0, 130.0], Verdict::AsExpected, "No toolkit is slower"),
            ([80.0; 5], Verdict::AsExpected, "slower: k w takes 25% longer with old than with new"),
        ] {
            let bench = bench(steady, new);
            assert_eq!(bench.verdict(), verdict, "{bench}");
            assert!(bench.to_string().contains(words), "{bench}");
        }
    }

    #[test]
    fn the_share_is_of_the_highest_floor() {
        let table = bench([100.0; 5], [200.0; 5]).to_string();
        assert!(table.contains("50.0 fma          100.0  50%        200.0  25%!"), "{table}");
    }
}
