//! The phrases that the model's own notes and headlines are made of.

use std::collections::BTreeSet;

use super::CellReport;
use crate::Axis;

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn name(cell: &CellReport) -> String {
    versions(&[cell], ", ")
}

/// The versions that a set of cells spans.
pub fn describe(cells: &[&CellReport]) -> String {
    format!("{}: {}", count(cells.len(), "cell"), versions(cells, "; "))
}

fn versions(cells: &[&CellReport], separator: &str) -> String {
    let axis = |axis| {
        let all: BTreeSet<_> = cells.iter().filter_map(|cell| cell.version(axis)).collect();
        let all: Vec<_> = all.iter().map(ToString::to_string).collect();
        match all.as_slice() {
            [] => None,
            [first, _, _, _, .., last] => Some(format!("{axis} {first} to {last}")),
            few => Some(format!("{axis} {}", few.join(", "))),
        }
    };
    let shown = [Axis::Torch, Axis::Cuda, Axis::Rocm, Axis::Gcc, Axis::Setuptools];
    shown.into_iter().filter_map(axis).collect::<Vec<_>>().join(separator)
}

/// `FILE:LINE`, or as much of it as is known.
pub fn place(file: &str, line: Option<u32>) -> String {
    line.map_or(file.to_owned(), |line| format!("{file}:{line}"))
}
