//! A proposed snapshot, as `review` shows it.

use std::fmt;

use super::codegen::ResourceChange;

/// The `.snap.new` file has the rest.
const MOST_CHANGES: usize = 40;
const MOST_CELLS: usize = 8;

#[derive(Clone, Debug, Default)]
pub struct Pending {
    /// The snapshot, relative to the project.
    pub file: String,
    pub is_new: bool,
    /// The other snapshot that a new one is shown against.
    pub baseline: Option<String>,
    pub changes: Vec<Change>,
    /// Why the proposal cannot be read, and so cannot be accepted.
    pub damage: Option<String>,
    /// The cells of the last run that would pass with it, and those that would not.
    pub agreeing: Vec<String>,
    pub dissent: Vec<(String, Dissent)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// Why the old snapshot cannot be read.
    Unreadable(String),
    /// A line that describes the inputs.
    Heading {
        old: Option<String>,
        new: String,
    },
    Added {
        title: String,
        bounds: Option<[String; 2]>,
        nans: usize,
    },
    Removed {
        title: String,
    },
    Values {
        title: String,
        difference: Box<Difference>,
    },
    Resources(ResourceChange),
}

/// The changes between two arrays of one dtype and shape.
#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    pub changed: usize,
    pub total: usize,
    pub absolute: Extreme,
    pub relative: Extreme,
    pub ulps: Extreme,
}

/// The element with the largest error of one kind. A change to or from NaN is infinite.
#[derive(Clone, Debug, PartialEq)]
pub struct Extreme {
    pub error: f64,
    pub at: String,
    pub old: String,
    pub new: String,
}

#[derive(Clone, Debug)]
pub enum Dissent {
    MatchesOld,
    /// From the proposal to what the cell gave.
    Differs(Vec<Change>),
    Fails(String),
    /// It gave no new outputs, and the report has only another architecture's reason.
    OtherOutcome,
}

impl Pending {
    pub fn new(file: String, is_new: bool) -> Self {
        Self { file, is_new, ..Self::default() }
    }

    fn text(&self) -> String {
        let mut lines =
            vec![format!("{} ({})", self.file, if self.is_new { "new" } else { "changed" })];
        lines.extend(self.damage.iter().map(|why| format!("the proposal cannot be read: {why}")));
        lines.extend(self.baseline.iter().map(|name| format!("against {name}:")));
        if self.changes.is_empty() && self.damage.is_none() {
            lines.push("no figure differs".to_owned());
        }
        lines.extend(cut(self.changes.iter().map(ToString::to_string), MOST_CHANGES));
        if !self.agreeing.is_empty() {
            lines.push(format!(
                "cells that agree: {}",
                cut(self.agreeing.iter().cloned(), MOST_CELLS).join(", ")
            ));
        }
        if !self.dissent.is_empty() {
            lines.push("cells that DISAGREE:".to_owned());
        }
        let dissent =
            self.dissent.iter().map(|(cell, how)| format!("{cell} {how}").replace('\n', "\n  "));
        lines.extend(cut(dissent, MOST_CHANGES).iter().map(|line| format!("  {line}")));
        lines.join("\n").replace('\n', "\n  ")
    }
}

fn cut(items: impl Iterator<Item = String>, most: usize) -> Vec<String> {
    let mut items: Vec<_> = items.collect();
    let rest = items.drain(most.min(items.len())..).count();
    items.extend((rest > 0).then(|| format!("and {rest} more")));
    items
}

impl fmt::Display for Pending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&super::phrases::printable(&self.text()))
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreadable(why) => write!(f, "the old snapshot cannot be read: {why}"),
            Self::Heading { old: Some(old), new } => write!(f, "- {old}\n+ {new}"),
            Self::Heading { old: None, new } => f.write_str(new),
            Self::Added { title, bounds, nans } => {
                write!(f, "+ {title}")?;
                match bounds {
                    Some([least, most]) if least == most => write!(f, ", ALL {least}")?,
                    Some([least, most]) => write!(f, ", from {least} to {most}")?,
                    None => {}
                }
                if *nans > 0 { write!(f, ", {nans} NaN") } else { Ok(()) }
            }
            Self::Removed { title } => write!(f, "- {title}"),
            Self::Values { title, difference } => {
                let Difference { changed, total, absolute, relative, ulps } = &**difference;
                write!(f, "{title}: {changed} of {total} elements differ")?;
                for (kind, Extreme { error, at, old, new }) in
                    [("absolute", absolute), ("relative", relative), ("ULP", ulps)]
                {
                    let error = if kind == "ULP" && *error < 1e6 {
                        error.to_string()
                    } else {
                        format!("{error:.2e}")
                    };
                    write!(f, "\n  largest {kind:<8} error {error:>9} at {at}: {old} -> {new}")?;
                }
                Ok(())
            }
            Self::Resources(change) => change.fmt(f),
        }
    }
}

impl fmt::Display for Dissent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MatchesOld => f.write_str("still matches the old snapshot"),
            Self::Fails(reason) => write!(f, "fails: {reason}"),
            Self::OtherOutcome => f.write_str("matches the old snapshot, or faults"),
            Self::Differs(changes) => {
                let changes = cut(changes.iter().map(ToString::to_string), 3);
                write!(
                    f,
                    "differs from the proposal:\n  {}",
                    changes.join("\n").replace('\n', "\n  ")
                )
            }
        }
    }
}
