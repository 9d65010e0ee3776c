//! The points of the page's plots. Their number does not grow with the number of cells.

use std::collections::{BTreeMap, BTreeSet};

use kernel_matrix_cells::results::{CaseStatus, CellReport};

use crate::phrases::{toolkit, toolkit_name};
use serde_json::{Value, json};

/// For each kernel and executor, each case's worst error: `[case, ratio, failed, cell]`.
pub(super) fn errors(cells: &[CellReport]) -> Value {
    let mut rows: BTreeMap<_, BTreeMap<&str, (bool, f64, usize)>> = BTreeMap::new();
    for (at, cell) in cells.iter().enumerate() {
        for case in &cell.numerics {
            let failed = case.status == CaseStatus::Fail;
            // A case that crashed has no ratio, and must not be missing from the plot.
            let Some(ratio) = case.error_ratio.or(failed.then_some(f64::INFINITY)) else {
                continue;
            };
            let row = rows.entry((&case.kernel, case.executor)).or_default();
            let worst = row.entry(&case.case).or_insert((failed, ratio, at));
            if (failed, ratio) > (worst.0, worst.1) {
                *worst = (failed, ratio, at);
            }
        }
    }
    rows.into_iter()
        .map(|((kernel, executor), cases)| {
            let points = cases.iter().map(|(case, (bad, ratio, at))| json!([case, ratio, bad, at]));
            json!({"kernel": kernel, "executor": executor, "cases": Value::from_iter(points)})
        })
        .collect()
}

/// For each architecture, each kernel's greatest use on each toolkit:
/// `[registers, spills, shared, scratch]`.
pub(super) fn registers(cells: &[CellReport]) -> Value {
    let mut charts: BTreeMap<_, BTreeMap<_, BTreeMap<_, [u64; 4]>>> = BTreeMap::new();
    for cell in cells {
        for kernel in &cell.codegen {
            let row =
                charts.entry(&kernel.arch).or_default().entry((&kernel.unit, &kernel.function));
            let most = row.or_default().entry(toolkit(cell)).or_default();
            let used = [kernel.registers, kernel.spills, kernel.shared, kernel.scratch];
            *most = std::array::from_fn(|i| most[i].max(used[i]));
        }
    }
    charts
        .into_iter()
        .map(|(arch, kernels)| {
            let toolkits: BTreeSet<_> = kernels.values().flat_map(BTreeMap::keys).collect();
            let rows = kernels.iter().map(|((unit, function), uses)| {
                let uses: Vec<_> = toolkits.iter().map(|toolkit| uses.get(toolkit)).collect();
                json!({"unit": unit, "name": function, "uses": uses})
            });
            let names: Vec<_> = toolkits.iter().map(|toolkit| toolkit_name(**toolkit)).collect();
            json!({"arch": arch, "toolkits": names, "kernels": Value::from_iter(rows)})
        })
        .collect()
}
