//! The text of a snapshot, which `docs/numerics.md` describes.

use std::fmt::Write as _;
use std::ops::Range;

use crate::tensor::Tensor;
use crate::{Dtype, Expected, Problem};

const FORMAT: &str = "format: 1";
const VALUES_A_LINE: usize = 6;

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
        let mut text = format!("{FORMAT}\n{}\n", self.heading().join("\n"));
        for Expected { tensor, .. } in &self.outputs {
            text += &format!("\n{}\n", title(tensor));
            for line in lines_of(tensor) {
                text += &tensor.coordinates(line.start);
                for value in &tensor.values[line] {
                    // Adding zero drops the sign of -0.0, which no comparison sees.
                    write!(text, " {:?}", value + 0.0).expect("a String takes any write");
                }
                text.push('\n');
            }
        }
        text
    }

    /// The outputs that a snapshot holds, given its file's text or only its body.
    ///
    /// They must be for these very inputs, and be what the reference gives here, up to the
    /// rounding errors of the two evaluations.
    pub fn read_snapshot(&self, text: &str) -> Result<Vec<Expected>, SnapshotError> {
        let mut lines = text.lines().filter(|line| !line.is_empty()).peekable();
        if lines.next_if_eq(&"---").is_some() {
            lines.find(|line| *line == "---");
        }
        let mut next =
            || lines.next().ok_or_else(|| SnapshotError::Malformed("it ends early".into()));

        let format = next()?;
        if format != FORMAT {
            return Err(SnapshotError::Format(format.to_owned()));
        }
        for wanted in self.heading() {
            require(next()?, &wanted)?;
        }
        let mut outputs = self.outputs.clone();
        for output in &mut outputs {
            require(next()?, &title(&output.tensor))?;
            let mut values = Vec::with_capacity(output.values().len());
            for line in lines_of(&output.tensor) {
                values.append(&mut parse_line(next()?, &output.tensor, line)?);
            }
            require_agreement(&values, output)?;
            output.tensor.values = values;
        }
        match lines.next() {
            Some(extra) => Err(SnapshotError::Malformed(format!("`{extra}` follows its end"))),
            None => Ok(outputs),
        }
    }

    fn heading(&self) -> [String; 4] {
        let inputs: Vec<String> = self.inputs.iter().map(title).collect();
        [
            format!("problem: {}/{}", self.kernel, self.name),
            format!("settings: {}", self.settings),
            format!("inputs: {}", inputs.join(", ")),
            format!("fingerprint: {:016x}", self.fingerprint()),
        ]
    }
}

fn title(tensor: &Tensor) -> String {
    format!("{} {:?}", tensor.name, tensor.shape)
}

/// The flat indices on each line. A line never runs past the end of the last axis.
fn lines_of(tensor: &Tensor) -> impl Iterator<Item = Range<usize>> + use<> {
    let row = tensor.shape.last().map_or(1, |&size| size.max(1));
    (0..tensor.values.len()).step_by(row).flat_map(move |first| {
        let end = first + row;
        (first..end).step_by(VALUES_A_LINE).map(move |start| start..end.min(start + VALUES_A_LINE))
    })
}

fn require(found: &str, wanted: &str) -> Result<(), SnapshotError> {
    if found == wanted {
        return Ok(());
    }
    Err(SnapshotError::Stale(format!("it has `{found}` where the case has `{wanted}`")))
}

fn parse_line(text: &str, tensor: &Tensor, line: Range<usize>) -> Result<Vec<f64>, SnapshotError> {
    let label = tensor.coordinates(line.start);
    text.strip_prefix(&label)
        .and_then(|rest| rest.split_ascii_whitespace().map(|word| word.parse().ok()).collect())
        .filter(|values: &Vec<f64>| values.len() == line.len())
        .ok_or_else(|| {
            let (name, count) = (tensor.name, line.len());
            SnapshotError::Malformed(format!(
                "`{text}` should be {count} numbers from {name}{label}"
            ))
        })
}

fn require_agreement(values: &[f64], reference: &Expected) -> Result<(), SnapshotError> {
    for (index, (&stored, &computed)) in values.iter().zip(reference.values()).enumerate() {
        let agrees = stored == computed
            || (stored - computed).abs() <= reference.tolerance(index, Dtype::F64, Dtype::F64);
        if !agrees {
            return Err(SnapshotError::Stale(format!(
                "it has {}{} = {stored:?} where the reference gives {computed:?}",
                reference.name(),
                reference.coordinates(index),
            )));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn problem() -> Problem {
        let values = vec![0.1, -2.0, 3e-20, f64::INFINITY];
        Problem {
            kernel: "kernel",
            name: "name",
            cases: Vec::new(),
            settings: "gain 2".into(),
            inputs: vec![Tensor::new("x", &[1], vec![1.0])],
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
        assert_eq!(outputs[0].values(), [0.1f64.next_up(), -2.0, 3e-20, f64::INFINITY]);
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
