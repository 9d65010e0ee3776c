//! Proposals for the built-in kernels. They come from the references, and never from a cell.

use anyhow::Result;
use kernel_matrix_cells::results::{CaseStatus, CellReport};
use kernel_matrix_kernels::problems;
use kernel_matrix_numerics::snapshot::file_text;

use super::{Finding, Snapshots};

/// The test that proposes the same files under `cargo insta test`.
const SOURCE: &str = "kernels/tests/snapshots.rs";

pub(super) fn findings(snapshots: &Snapshots<'_>, cells: &[CellReport]) -> Result<Vec<Finding>> {
    let Some(abi) = &snapshots.subject.config.numerics else { return Ok(Vec::new()) };
    let failed =
        |cell: &CellReport| cell.numerics.iter().any(|case| case.status == CaseStatus::Fail);
    let failed: Vec<_> = (0..cells.len()).filter(|&index| failed(&cells[index])).collect();
    if failed.is_empty() {
        return Ok(Vec::new());
    }
    let mut findings = Vec::new();
    for problem in problems() {
        let file = abi.snapshots.join(format!("{}.snap", problem.snapshot_name()));
        if snapshots.read(&file)?.is_none_or(|text| problem.read_snapshot(&text).is_err()) {
            let proposal = Some(file_text(SOURCE, &problem.render_snapshot()));
            findings.push(Finding { file, proposal, cells: failed.clone() });
        }
    }
    Ok(findings)
}

pub(super) fn is_used(name: &str) -> bool {
    problems().iter().any(|problem| problem.snapshot_name() == name)
}
