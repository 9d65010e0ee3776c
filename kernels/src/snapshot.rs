//! A problem's snapshot, and whether a stored one still stands for it.

use kernel_matrix_tensors::snapshot::{
    FORMAT, FormatError, Snapshot, body_lines, line_ranges, read_line, title_without_dtype,
};
use kernel_matrix_tensors::{Dtype, Tensor, compare};

use crate::{Expected, Problem};

/// Why a snapshot cannot stand for its problem.
#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    #[error("is in another format: it starts with `{0}`, not `{FORMAT}`")]
    Format(String),
    #[error("is malformed: {0}")]
    Malformed(String),
    #[error("is stale: {0}")]
    Stale(String),
}

impl Problem {
    /// The name of the snapshot's file, without `.snap`.
    pub fn snapshot_name(&self) -> String {
        format!("{}__{}", self.kernel, self.name)
    }

    /// The reference's outputs as the body of a snapshot.
    pub fn render_snapshot(&self) -> String {
        let without_negative_zero = |Expected { tensor, .. }: &Expected| {
            // Adding zero drops the sign of -0.0, which no comparison sees.
            let values = tensor.values().map(|value| value.as_f64() + 0.0);
            Tensor::from_f64(&tensor.name, &tensor.shape, values.collect())
        };
        let tensors = self.outputs.iter().map(without_negative_zero).collect();
        Snapshot { heading: self.heading().into(), tensors }.render(title_without_dtype)
    }

    /// The outputs that a snapshot holds, given its file's text or only its body.
    ///
    /// They must be for these very inputs, and be what the reference gives here, up to the
    /// rounding errors of the two evaluations.
    pub fn read_snapshot(&self, text: &str) -> Result<Vec<Expected>, SnapshotError> {
        let ends_early = || SnapshotError::Malformed("it ends early".into());
        let mut lines = body_lines(text).map_err(|error| match error {
            FormatError::Empty => ends_early(),
            FormatError::StartsWith(line) => SnapshotError::Format(line),
        })?;
        let mut next = || lines.next().ok_or_else(ends_early);

        for wanted in self.heading() {
            require(next()?, &wanted)?;
        }
        let mut outputs = self.outputs.clone();
        for output in &mut outputs {
            let reference = &output.tensor;
            require(next()?, &title_without_dtype(reference))?;
            let mut stored = Tensor::unfilled(&reference.name, reference.dtype, &reference.shape);
            for range in line_ranges(reference) {
                let line = next()?;
                if read_line(&mut stored, line).is_err() || stored.len() != range.end {
                    return Err(SnapshotError::Malformed(format!(
                        "`{line}` should be {} numbers from {}{}",
                        range.len(),
                        reference.name,
                        reference.coordinates(range.start),
                    )));
                }
            }
            require_agreement(&stored, output)?;
            output.tensor = stored;
        }
        match lines.next() {
            Some(extra) => Err(SnapshotError::Malformed(format!("`{extra}` follows its end"))),
            None => Ok(outputs),
        }
    }

    fn heading(&self) -> [String; 4] {
        let inputs: Vec<String> = self.inputs.iter().map(title_without_dtype).collect();
        [
            format!("problem: {}/{}", self.kernel, self.name),
            format!("settings: {}", self.settings),
            format!("inputs: {}", inputs.join(", ")),
            format!("fingerprint: {:016x}", self.fingerprint()),
        ]
    }
}

fn require(found: &str, wanted: &str) -> Result<(), SnapshotError> {
    if found == wanted {
        return Ok(());
    }
    Err(SnapshotError::Stale(format!("it has `{found}` where the case has `{wanted}`")))
}

fn require_agreement(stored: &Tensor, reference: &Expected) -> Result<(), SnapshotError> {
    let tolerance = |index| reference.tolerance(index, Dtype::F64, Dtype::F64);
    match compare(stored, &reference.tensor, tolerance).mismatch {
        Some(first) => Err(SnapshotError::Stale(format!(
            "it has {} = {} where the reference gives {}",
            first.element, first.got, first.expected
        ))),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::FILES;

    fn problem() -> Problem {
        let values = vec![0.1, -2.0, 3e-20, f64::INFINITY];
        Problem {
            kernel: "kernel",
            name: "name",
            cases: Vec::new(),
            settings: "gain 2".into(),
            inputs: vec![Tensor::from_f64("x", &[1], vec![1.0])],
            outputs: vec![Expected::new("y", &[2, 2], values, vec![1.0; 4])],
        }
    }

    fn read_with(old: &str, new: &str) -> Result<Vec<Expected>, SnapshotError> {
        let text = format!("---\nsource: test\n---\n{}", problem().render_snapshot());
        assert!(text.contains(old), "{text}");
        problem().read_snapshot(&text.replace(old, new))
    }

    #[test]
    fn a_last_bit_may_differ_and_the_stored_value_counts() {
        let outputs = read_with("0.1 ", "0.10000000000000002 ").unwrap();
        let values = vec![0.1f64.next_up(), -2.0, 3e-20, f64::INFINITY];
        assert_eq!(outputs[0].tensor, Tensor::from_f64("y", &[2, 2], values));
    }

    #[test]
    fn every_stored_snapshot_is_written_as_it_was_read() {
        let is_numerics = |path: &str| path.ends_with(".snap") && !path.contains("/codegen/");
        let files: Vec<_> = FILES.iter().filter(|(path, _)| is_numerics(path)).collect();
        assert!(files.len() > 50);
        for (path, bytes) in files {
            let text = str::from_utf8(bytes).unwrap();
            let snapshot = Snapshot::parse(text).unwrap();
            assert_eq!(snapshot.heading.len(), 4, "{path}");
            assert!(text.ends_with(&snapshot.render(title_without_dtype)), "{path}");
        }
    }

    #[test]
    fn any_other_change_is_refused() {
        for (old, new, error) in [
            ("format: 1", "format: 2", "is in another format"),
            ("gain 2", "gain 3", "is stale"),
            ("fingerprint: ", "fingerprint: 0", "is stale"),
            ("y [2, 2]", "y [4]", "is stale"),
            ("0.1 ", "0.10000000000001 ", "is stale: it has y[0,0]"),
            ("-2.0", "NaN", "is stale: it has y[0,1]"),
            ("inf", "1e308", "is stale: it has y[1,1]"),
            ("-2.0", "two", "is malformed"),
            (" -2.0", "", "is malformed"),
            ("-2.0", "-2.0 1.0", "is malformed"),
            ("[1,0]", "[0,1]", "is malformed"),
            ("[1,0] 3e-20 inf", "", "is malformed: it ends early"),
            ("inf", "inf\n[2,0] 1.0", "is malformed"),
        ] {
            let message = read_with(old, new).unwrap_err().to_string();
            assert!(message.starts_with(error), "{old} -> {new}: {message}");
        }
    }
}
