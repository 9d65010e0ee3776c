//! What a cover left unchecked.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Report, phrases::count};
use crate::{Cell, Choice, Coordinates, Cover};

/// The `cover` of a run that checks only some of its cells.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    pub kind: Cover,
    /// The number of cells that the whole run selected, unsupported ones among them.
    pub selected: usize,
    /// How many of those were left out. They have no verdict, and are not in `cells`.
    pub unchecked: usize,
    /// The versions of each. A shard lists only its share of them.
    pub left_out: Vec<Coordinates>,
}

impl Sample {
    /// What `choice` leaves out of `cells`, once `checked` have been. It lists those at `listed`.
    pub fn new(cells: &[Cell], choice: &Choice<'_>, checked: &[usize], listed: &[usize]) -> Self {
        let unchecked = choice.left_out.iter().filter(|at| checked.binary_search(at).is_err());
        Self {
            kind: Cover::Pairwise,
            selected: cells.len(),
            unchecked: unchecked.count(),
            left_out: listed.iter().map(|at| cells[*at].coordinates()).collect(),
        }
    }
}

impl Report {
    /// The report of a run with a cover, whose causes have fewer cells to go by.
    pub fn with_cover(mut self, cover: Option<Sample>) -> Self {
        self.cover = cover;
        if self.cover.is_some() { self.analysed() } else { self }
    }

    pub(super) fn left_out(&self) -> usize {
        self.cover.as_ref().map_or(0, |cover| cover.unchecked)
    }

    /// What the cover left unchecked, if anything.
    pub fn cover_note(&self) -> Option<String> {
        let cover = self.cover.as_ref().filter(|cover| cover.unchecked > 0)?;
        Some(format!(
            "the {} cover left {} of {} unchecked, so a fault that takes three particular \
             versions may be missed",
            cover.kind,
            cover.unchecked,
            count(cover.selected, "cell"),
        ))
    }

    /// All that holds for the whole run.
    pub fn all_notes(&self) -> Vec<String> {
        self.cover_note().into_iter().chain(self.notes.iter().cloned()).collect()
    }
}
