//! Turns each row of the tables into inputs, expected outputs and calls.

mod backward;
mod forward;
mod reference;
mod table;

use crate::Problem;

const KERNEL: &str = "sinkhorn";

#[derive(Clone, Copy)]
struct Sizes {
    batch: usize,
    /// The source's bins.
    rows: usize,
    /// The target's bins.
    columns: usize,
}

pub(crate) fn problems() -> impl Iterator<Item = Problem> {
    let forward = table::FORWARD.iter().map(forward::Forward::problem);
    forward.chain(table::BACKWARD.iter().map(backward::Backward::problem))
}
