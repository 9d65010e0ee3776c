//! What the harness tells of its progress.

use std::sync::Arc;

use kernel_matrix_cells::{Stage, results::CellReport};

#[derive(Debug)]
pub enum Event<'a> {
    /// A toolchain is being fetched. `total` is zero until its size is known.
    Fetching {
        name: &'a str,
        bytes: u64,
        total: u64,
    },
    /// The fetch is over, whether or not it worked.
    Fetched {
        name: &'a str,
    },
    Notice(&'a str),
    /// This many more cells are about to be checked.
    Planned(usize),
    Entered {
        cell: &'a str,
        stage: Stage,
    },
    /// A test has ended, or more have been found.
    Tested {
        cell: &'a str,
        counts: TestCounts,
    },
    Finished(&'a CellReport),
    /// The user's own command is about to take the terminal.
    HandingOver,
}

/// Of a cell's tests so far, each counted once for every card.
#[derive(Clone, Copy, Debug, Default)]
pub struct TestCounts {
    pub expected: usize,
    pub ended: usize,
    pub failed: usize,
    pub not_run: usize,
}

/// Called from any thread.
pub type Observer = Arc<dyn Fn(Event<'_>) + Send + Sync>;
