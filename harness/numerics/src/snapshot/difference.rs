//! How far one snapshot is from another.

use kernel_matrix_cells::results::review::{Change, Difference, Extreme};

use super::{
    Array, Snapshot,
    element::{Value, ordinal},
};

impl Snapshot {
    /// What `new` changes in it.
    pub fn changes(&self, new: &Self) -> Vec<Change> {
        let mut changes = Vec::new();
        for (index, line) in new.heading.iter().enumerate() {
            let old = self.heading.get(index).cloned();
            changes.extend(
                (old.as_ref() != Some(line)).then(|| Change::Heading { old, new: line.clone() }),
            );
        }
        let gone = self.arrays.iter().map(Array::title).filter(|title| new.titled(title).is_none());
        changes.extend(gone.map(|title| Change::Removed { title }));
        changes.extend(new.arrays.iter().filter_map(|array| {
            let title = array.title();
            Some(match self.titled(&title) {
                Some(old) => Change::Values { title, difference: old.difference(array)?.into() },
                None => Change::Added { title, bounds: array.bounds(), nans: array.nans() },
            })
        }));
        changes
    }

    fn titled(&self, title: &str) -> Option<&Array> {
        self.arrays.iter().find(|array| array.title() == title)
    }
}

impl Array {
    /// `None` when no element differs. Both must have the same title.
    fn difference(&self, new: &Self) -> Option<Difference> {
        let pairs = self.elements().zip(new.elements()).enumerate();
        let changes: Vec<_> = pairs
            .filter_map(|(index, (old, new))| {
                let steps = (ordinal(self.dtype, old) - ordinal(self.dtype, new)).abs() as f64;
                let values = [old, new].map(|bytes| Value::decode(self.dtype, bytes));
                let absolute = distance(values[0], values[1]);
                let relative = or_infinity(absolute / values[0].as_f64().abs());
                let ulps =
                    if values.iter().any(|v| v.as_f64().is_nan()) { absolute } else { steps };
                (absolute > 0.0).then_some((index, values, [absolute, relative, ulps]))
            })
            .collect();
        let extreme = |kind: usize| {
            let (index, [old, new], errors) =
                changes.iter().rev().max_by(|a, b| a.2[kind].total_cmp(&b.2[kind]))?;
            let (old, new) = (old.text(self.dtype), new.text(self.dtype));
            Some(Extreme { error: errors[kind], at: self.coordinates(*index), old, new })
        };
        Some(Difference {
            changed: changes.len(),
            total: self.len(),
            absolute: extreme(0)?,
            relative: extreme(1)?,
            ulps: extreme(2)?,
        })
    }

    /// Each element's distance from the same one of `other`.
    pub(crate) fn distances(&self, other: &Self) -> impl Iterator<Item = f64> {
        self.values().zip(other.values()).map(|(own, other)| distance(own, other))
    }
}

/// Zero for equal values and for two NaNs, and never NaN.
fn distance(a: Value, b: Value) -> f64 {
    match (a, b, a.as_f64(), b.as_f64()) {
        (Value::Int(a), Value::Int(b), ..) => (a - b).abs() as f64,
        (.., a, b) if a == b || a.is_nan() && b.is_nan() => 0.0,
        (.., a, b) => or_infinity((a - b).abs()),
    }
}

fn or_infinity(error: f64) -> f64 {
    if error.is_nan() { f64::INFINITY } else { error }
}

#[cfg(test)]
mod tests {
    use crate::snapshot::Snapshot;

    fn largest(dtype: &str, old: &str, new: &str) -> Option<[(f64, String); 3]> {
        let array = |values: &str| {
            let text = format!("format: 1\ny {dtype} [3]\n[0] {values}");
            Snapshot::parse(&text).unwrap().arrays.remove(0)
        };
        let found = array(old).difference(&array(new))?;
        Some([found.absolute, found.relative, found.ulps].map(|e| (e.error, e.at)))
    }

    #[test]
    fn each_kind_of_error_has_its_own_place() {
        let expected = [(256.0, "[0]"), (1.0, "[1]"), (12582912.0, "[2]")];
        let found = largest("f32", "1024 0.25 3", "1280 0.5 1").unwrap();
        assert_eq!(found, expected.map(|(error, at)| (error, at.to_owned())));
    }

    #[test]
    fn nan_and_wide_integers_are_not_lost() {
        assert_eq!(largest("f32", "NaN inf 0", "NaN inf -0"), None);
        assert_eq!(largest("f32", "1 2 3", "9 NaN 3").unwrap()[2], (f64::INFINITY, "[1]".into()));
        let found = largest("i64", "0 0 9007199254740992", "0 0 9007199254740993").unwrap();
        assert_eq!(found[0], (1.0, "[2]".into()));
    }
}
