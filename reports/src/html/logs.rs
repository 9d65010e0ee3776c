//! As much of each log as keeps the page small.

use kernel_matrix_cells::results::{CellReport, Status};

use crate::{Logs, phrases::visible};

/// Bytes for the logs of the cells that did not pass: of all together, and of any one.
const TROUBLED: (usize, usize) = (4 << 20, 256 << 10);
/// The same for those that did.
const PASSED: (usize, usize) = (1 << 20, 32 << 10);

/// For each cell, its log or the two ends of it.
pub(super) fn excerpts(cells: &[CellReport], logs: Logs<'_>) -> Vec<Option<String>> {
    let passed = |cell: &CellReport| cell.status == Status::Pass;
    let share = |(all, one): (usize, usize), of_passed: bool| {
        let peers = cells.iter().filter(|cell| cell.log.is_some() && passed(cell) == of_passed);
        one.min(all / peers.count().max(1))
    };
    let (troubled, fine) = (share(TROUBLED, false), share(PASSED, true));
    let excerpt = |cell| Some(ends(&logs(cell)?, if passed(cell) { fine } else { troubled }));
    cells.iter().map(excerpt).collect()
}

fn ends(log: &str, most: usize) -> String {
    if log.len() <= most {
        return visible(log);
    }
    let head = log.floor_char_boundary(most / 4);
    let tail = log.ceil_char_boundary(log.len() - most * 3 / 4);
    let gap = format!("[{} bytes are left out here; the file has them]", tail - head);
    visible(&format!("{}\n\n{gap}\n\n{}", &log[..head], &log[tail..]))
}
