//! A shard's place in its run.

use kernel_matrix_cells::shard::Shard;
use serde::{Deserialize, Serialize};

/// The `shard` of a report that holds a part of a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub number: Shard,
    /// A digest of the subject's sources and of all the run's cells, which its shards have in common.
    pub run: String,
    /// The number of cells in the whole run.
    pub total: usize,
    /// Where each of this report's cells stands among those.
    pub positions: Vec<usize>,
}
