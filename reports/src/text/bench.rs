//! A benchmark's times as a table, and the toolkits that are slower than others.

use std::fmt::{self, Write};

use kernel_matrix_cells::results::bench::{Bench, Ceilings};

use crate::phrases::printable;

pub fn bench_table(bench: &Bench) -> String {
    let mut out = String::new();
    write_table(&mut out, bench).expect("writing to a string cannot fail");
    out
}

fn write_table(f: &mut String, bench: &Bench) -> fmt::Result {
    let Ceilings { bytes, fmas, exps } = bench.ceilings;
    let [bytes, fmas, exps] = [bytes, fmas, exps].map(|rate| rate / 1e12);
    let toolkits: Vec<_> = bench.toolkits.iter().map(|name| printable(name)).collect();
    writeln!(
        f,
        "{}: copy {bytes:.2} TB/s, {fmas:.1} T fma/s, {exps:.2} T exp/s",
        printable(&bench.device)
    )?;
    writeln!(f, "Median microseconds a call, and the floor as a share of that.\n")?;
    let names: String = toolkits.iter().map(|name| format!("{name:>17} ")).collect();
    writeln!(f, "{:<36}{:>16}{}", "", "floor", names.trim_end())?;
    let mut findings = Vec::new();
    for timing in &bench.timings {
        let name = format!("{} {}", timing.kernel, timing.workload);
        let ((floor, bound), slowdowns) = (timing.floor(bench.ceilings), timing.slowdowns());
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

#[cfg(test)]
mod tests {
    use kernel_matrix_cells::results::{Verdict, bench::Timing};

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
            let table = bench_table(&bench);
            assert_eq!(bench.verdict(), verdict, "{table}");
            assert!(table.contains(words), "{table}");
        }
    }

    #[test]
    fn the_share_is_of_the_highest_floor() {
        let table = bench_table(&bench([100.0; 5], [200.0; 5]));
        assert!(table.contains("50.0 fma          100.0  50%        200.0  25%!"), "{table}");
    }
}
