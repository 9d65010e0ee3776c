//! The torch × toolkit grid.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::{self, Write},
};

use kernel_matrix_cells::{
    Axis, Version,
    results::{CellOutcome, CellReport},
};

use super::outcome;
use crate::phrases::toolkit;

/// A row is a PyTorch release, and also one of [`Axis::HOST`] where cells differ in nothing else.
pub(super) fn write(out: &mut String, cells: &[CellReport]) -> fmt::Result {
    let mut row_axes = vec![Axis::Torch];
    row_axes.extend(Axis::HOST.into_iter().filter(|a| splits(cells, *a)));

    let columns: BTreeSet<_> = cells.iter().map(toolkit).collect();
    let mut rows: BTreeMap<Vec<_>, BTreeMap<_, Vec<_>>> = BTreeMap::new();
    for cell in cells {
        let row = row_axes.iter().map(|axis| cell.version(*axis)).collect();
        rows.entry(row).or_default().entry(toolkit(cell)).or_default().push(cell);
    }
    // A run that was cut short would have a row for each cell that it never came to.
    rows.retain(|_, row| {
        let has = |of: fn(CellOutcome) -> bool| row.values().flatten().any(|c| of(c.outcome()));
        has(|of| !matches!(of, CellOutcome::NotRun | CellOutcome::Unsupported))
            || !has(|of| of == CellOutcome::NotRun)
    });

    let heading = |part: fn(&(Axis, &Version)) -> String, cpu: &str| {
        let names = columns.iter().map(|column| column.as_ref().map_or(cpu.to_owned(), part));
        std::iter::once(String::new()).chain(names).collect::<Vec<_>>()
    };
    let mut table = vec![heading(|c| c.0.to_string(), "cpu"), heading(|c| c.1.to_string(), "")];
    for (row, entries) in &rows {
        let name = row_axes.iter().zip(row).map(|(axis, version)| match version {
            Some(version) => format!("{axis} {version}"),
            None => format!("no {axis}"),
        });
        let mut line = vec![name.collect::<Vec<_>>().join(", ")];
        let square = |column| entries.get(column).into_iter().flatten().map(|cell| outcome(cell));
        line.extend(columns.iter().map(|column| Vec::from_iter(square(column)).join(" ")));
        table.push(line);
    }

    let width = |i: usize| table.iter().map(|line| line[i].len()).max().unwrap_or(0);
    let widths: Vec<_> = (0..=columns.len()).map(width).collect();
    for line in &table {
        let padded = line.iter().zip(&widths).map(|(text, width)| format!("{text:width$}"));
        writeln!(out, "{}", padded.collect::<Vec<_>>().join("  ").trim_end())?;
    }
    Ok(())
}

/// Whether two cells of one PyTorch and toolkit differ on `axis`.
fn splits(cells: &[CellReport], axis: Axis) -> bool {
    let mut first = BTreeMap::new();
    // A cell that was never set up has not chosen its gcc.
    cells.iter().filter(|cell| cell.version(axis).is_some()).any(|cell| {
        *first.entry((&cell.torch, toolkit(cell))).or_insert(cell.version(axis))
            != cell.version(axis)
    })
}
