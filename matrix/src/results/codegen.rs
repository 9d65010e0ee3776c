//! What the GPU's compiler made of each kernel.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::review::Change;

/// One entry of a cell's `codegen`: a kernel on one architecture.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct KernelResources {
    /// The source file that holds it.
    pub unit: String,
    /// The `__global__` function, with its template arguments.
    pub function: String,
    pub arch: String,
    /// Registers a thread. On AMD these are the vector and the accumulator registers.
    pub registers: u64,
    /// Bytes a thread that are stored because the registers ran out.
    pub spills: u64,
    /// Bytes of static shared memory a block.
    pub shared: u64,
    /// Bytes of local memory a thread.
    pub scratch: u64,
}

const COLUMNS: [&str; 4] = ["registers", "spills", "shared", "scratch"];
const SOMETIMES: &str = "  (in some cells)";

/// The kernels of one toolkit and architecture, by source file and name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ResourceTable(BTreeMap<(String, String), Row>);

/// PyTorch's headers and flags can change a kernel, so cells that share a toolkit may differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Row {
    /// The least and the most of each of [`COLUMNS`].
    spans: [(u64, u64); 4],
    sometimes: bool,
}

/// A kernel that came, went, or uses other resources.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourceChange {
    pub unit: String,
    pub function: String,
    old: Option<Row>,
    new: Option<Row>,
}

impl ResourceTable {
    pub fn by_arch(kernels: &[KernelResources]) -> BTreeMap<String, Self> {
        let mut tables: BTreeMap<_, Self> = BTreeMap::new();
        for kernel in kernels {
            let spans =
                [kernel.registers, kernel.spills, kernel.shared, kernel.scratch].map(|n| (n, n));
            let key = (kernel.unit.clone(), kernel.function.clone());
            tables
                .entry(kernel.arch.clone())
                .or_default()
                .0
                .insert(key, Row { spans, sometimes: false });
        }
        tables
    }

    /// The narrowest table that covers them all.
    pub fn spanning<'a>(tables: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let mut whole = Self::default();
        for (key, row) in tables.clone().flat_map(|table| &table.0) {
            let known = whole.0.entry(key.clone()).or_insert(*row);
            for (span, (least, most)) in known.spans.iter_mut().zip(row.spans) {
                *span = (span.0.min(least), span.1.max(most));
            }
        }
        for (key, row) in &mut whole.0 {
            row.sometimes = tables.clone().any(|table| !table.0.contains_key(key));
        }
        whole
    }

    /// Whether a cell has just these kernels, each within its figures.
    pub fn covers(&self, cell: &Self) -> bool {
        let within = |(key, row): (_, &Row)| {
            let inside = |known: &Row| {
                known.spans.iter().zip(row.spans).all(|(k, r)| k.0 <= r.0 && r.1 <= k.1)
            };
            self.0.get(key).is_some_and(inside)
        };
        cell.0.iter().all(within)
            && self.0.iter().all(|(key, row)| row.sometimes || cell.0.contains_key(key))
    }

    /// Kernels that start to spill come first.
    pub fn changes(&self, new: &Self) -> Vec<Change> {
        let keys: BTreeSet<_> = self.0.keys().chain(new.0.keys()).collect();
        let change = |key: &(String, String)| {
            let (old, new, (unit, function)) =
                (self.0.get(key).copied(), new.0.get(key).copied(), key.clone());
            (old != new).then_some(ResourceChange { unit, function, old, new })
        };
        let mut changes: Vec<_> = keys.into_iter().filter_map(change).collect();
        changes.sort_by_key(|change| !change.starts_to_spill());
        changes.into_iter().map(Change::Resources).collect()
    }

    /// Reads what it displays.
    pub fn parse<'a>(lines: impl Iterator<Item = &'a str>) -> Result<Self, String> {
        let (mut table, mut unit) = (Self::default(), None);
        for line in lines.map(str::trim).filter(|line| !line.is_empty()) {
            if let Some(name) = line.strip_prefix("source: ") {
                unit = Some(name);
            } else if !line.starts_with(COLUMNS[0]) {
                let row = unit.zip(Row::parse(line));
                let (unit, (function, row)) =
                    row.ok_or(format!("`{line}` is not four figures and a kernel"))?;
                table.0.insert((unit.to_owned(), function.to_owned()), row);
            }
        }
        Ok(table)
    }
}

impl fmt::Display for ResourceTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut last = None;
        for ((unit, function), row) in &self.0 {
            if last.replace(unit) != Some(unit) {
                writeln!(
                    f,
                    "\nsource: {unit}\n{}  kernel",
                    COLUMNS.map(|name| format!("{name:>9}")).join(" ")
                )?;
            }
            let figures = row.figures().map(|figure| format!("{figure:>9}")).join(" ");
            writeln!(f, "{figures}  {function}{}", if row.sometimes { SOMETIMES } else { "" })?;
        }
        Ok(())
    }
}

impl Row {
    fn figures(&self) -> [String; 4] {
        self.spans.map(
            |(least, most)| {
                if least == most { least.to_string() } else { format!("{least}..{most}") }
            },
        )
    }

    fn parse(mut line: &str) -> Option<(&str, Self)> {
        let mut spans = [(0, 0); 4];
        for span in &mut spans {
            let (word, rest) = line.split_once(' ')?;
            let (least, most) = word.split_once("..").unwrap_or((word, word));
            (*span, line) = ((least.parse().ok()?, most.parse().ok()?), rest.trim_start());
        }
        let function = line.strip_suffix(SOMETIMES);
        Some((function.unwrap_or(line), Self { spans, sometimes: function.is_some() }))
    }
}

impl ResourceChange {
    pub fn starts_to_spill(&self) -> bool {
        let spills = |row: Option<Row>| row.is_some_and(|row| row.spans[1].1 > 0);
        spills(self.new) && !spills(self.old)
    }
}

impl fmt::Display for ResourceChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let alarm = if self.starts_to_spill() { "SPILLS " } else { "" };
        write!(f, "{alarm}{} in {}: ", self.function, self.unit)?;
        let Some(new) = self.new else { return f.write_str("gone") };
        let old = self.old.map(|old| old.figures());
        let figures =
            new.figures().into_iter().enumerate().filter_map(|(column, figure)| match &old {
                Some(old) if old[column] == figure => None,
                Some(old) => Some(format!("{} {} -> {figure}", COLUMNS[column], old[column])),
                None => Some(format!("{} {figure}", COLUMNS[column])),
            });
        let presence = match (self.old.map(|old| old.sometimes), new.sometimes) {
            (None | Some(false), true) => Some("only in some cells".to_owned()),
            (Some(true), false) => Some("in every cell".to_owned()),
            _ => None,
        };
        f.write_str(&figures.chain(presence).collect::<Vec<_>>().join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cell(kernels: &[(&str, u64, u64)]) -> ResourceTable {
        let kernel = |&(function, registers, spills): &(&str, _, _)| {
            let (unit, function) = ("a b.cu".to_owned(), function.to_owned());
            KernelResources { unit, function, registers, spills, ..KernelResources::default() }
        };
        ResourceTable::by_arch(&Vec::from_iter(kernels.iter().map(kernel))).remove("").unwrap()
    }

    #[test]
    fn a_table_covers_the_cells_that_it_spans_and_no_others() {
        let cells = [cell(&[("k<int, 2>", 32, 0), ("extra", 8, 0)]), cell(&[("k<int, 2>", 40, 0)])];
        let table = ResourceTable::parse(ResourceTable::spanning(cells.iter()).to_string().lines())
            .unwrap();
        assert!(cells.iter().all(|cell| table.covers(cell)));
        for other in [
            cell(&[("k<int, 2>", 41, 0)]),
            cell(&[("k<int, 2>", 32, 4)]),
            cell(&[("extra", 8, 0)]),
            cell(&[("k<int, 2>", 32, 0), ("third", 8, 0)]),
        ] {
            assert!(!table.covers(&other), "{other}");
        }
        assert!(ResourceTable::parse(["source: a.cu", "32 0 0 k"].into_iter()).is_err());
    }

    #[test]
    fn a_kernel_that_starts_to_spill_is_named_first() {
        let old = cell(&[("a", 32, 0), ("b", 64, 0), ("c", 8, 0), ("same", 8, 0)]);
        let line = |change: &Change| match change {
            Change::Resources(change) => change.to_string(),
            other => panic!("{other:?}"),
        };
        let changes = old.changes(&cell(&[("a", 30, 0), ("b", 64, 24), ("same", 8, 0)]));
        assert_eq!(
            changes.iter().map(line).collect::<Vec<_>>(),
            [
                "SPILLS b in a b.cu: spills 0 -> 24",
                "a in a b.cu: registers 32 -> 30",
                "c in a b.cu: gone"
            ]
        );
    }
}
