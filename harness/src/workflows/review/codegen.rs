//! Code-generation snapshots: one for each series of a toolkit and each architecture.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Result;
use kernel_matrix_cells::{
    Axis, CONFIG_FILE, Stage, Version,
    results::{
        CellReport, Diagnostic, ResourceTable, Severity, Status,
        review::{Change, Dissent, Pending},
    },
};
use kernel_matrix_numerics::snapshot::{body_lines, file_text};
use lazy_regex::regex_captures;

use super::{Finding, Snapshots, codegen_folder, is_ci};

/// What one snapshot is of.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    axis: Axis,
    arch: String,
    series: Version,
}

impl Key {
    fn name(&self) -> String {
        format!("{}-{}-{}", self.axis, self.series, self.arch)
    }

    fn parse(name: &str) -> Option<Self> {
        let (_, axis, series, arch) = regex_captures!(r"^(cuda|rocm)-([\d.]+)-([\w+-]+)$", name)?;
        let axis = if axis == "cuda" { Axis::Cuda } else { Axis::Rocm };
        Some(Self { axis, series: series.parse().ok()?, arch: arch.to_owned() })
    }

    fn file(&self, snapshots: &Snapshots<'_>) -> PathBuf {
        codegen_folder(&snapshots.subject.config).join(format!("{}.snap", self.name()))
    }

    /// `None` when there is no such snapshot, or it cannot be read.
    fn stored(&self, snapshots: &Snapshots<'_>) -> Result<Option<ResourceTable>> {
        Ok(snapshots.read(&self.file(snapshots))?.and_then(|text| parse(&text).ok()))
    }
}

/// For each snapshot, the index of every cell that it is about, with that cell's figures.
fn tables(cells: &[CellReport]) -> BTreeMap<Key, Vec<(usize, ResourceTable)>> {
    let mut tables: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (index, cell) in cells.iter().enumerate() {
        let toolkit =
            [Axis::Cuda, Axis::Rocm].into_iter().find_map(|axis| Some((axis, cell.version(axis)?)));
        let Some((axis, version)) = toolkit else { continue };
        for (arch, table) in ResourceTable::by_arch(&cell.codegen) {
            let key = Key { axis, arch, series: version.truncated(2) };
            // An imported report could name a path.
            if Key::parse(&key.name()).is_some() {
                tables.entry(key).or_default().push((index, table));
            }
        }
    }
    tables
}

/// Notes each difference in its cell. In CI it fails the cell, as a missing snapshot does.
pub(super) fn judge(snapshots: &Snapshots<'_>, cells: &mut [CellReport]) -> Result<()> {
    let Some(settings) = &snapshots.subject.config.codegen else { return Ok(()) };
    for (key, tables) in tables(cells) {
        let (stored, file) = (key.stored(snapshots)?, key.file(snapshots));
        for (index, table) in
            tables.iter().filter(|(_, t)| !stored.as_ref().is_some_and(|s| s.covers(t)))
        {
            let cell = &mut cells[*index];
            let finding = match &stored {
                Some(_) => format!("the generated code differs from {}", file.display()),
                None => format!("the generated code has no snapshot in {}", file.display()),
            };
            for change in stored.iter().flat_map(|stored| stored.changes(table)) {
                if let Change::Resources(change) = change
                    && change.starts_to_spill()
                {
                    let message =
                        format!("{} starts to spill registers on {}", change.function, key.arch);
                    let file = Some(change.unit);
                    cell.diagnostics
                        .push(Diagnostic { file, ..Diagnostic::new(Severity::Warning, message) });
                }
            }
            let is_required =
                cell.version(key.axis).is_some_and(|v| settings.requires(key.axis, v, &key.arch));
            if is_ci() && is_required && cell.status == Status::Pass {
                cell.diagnostics.push(Diagnostic::new(Severity::Error, &finding));
                (cell.status, cell.stage, cell.reason) =
                    (Status::Fail, Some(Stage::Numerics), Some(finding));
                // It was matched against a pass, and must not excuse this.
                cell.expected_failure = None;
            } else if is_required || snapshots.subject.is_users {
                cell.notes.push(finding);
            }
        }
    }
    Ok(())
}

pub(super) fn findings(snapshots: &Snapshots<'_>, cells: &[CellReport]) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (key, tables) in tables(cells) {
        let stored = key.stored(snapshots)?;
        let differing =
            tables.iter().filter(|(_, t)| !stored.as_ref().is_some_and(|s| s.covers(t)));
        let differing: Vec<_> = differing.map(|(index, _)| *index).collect();
        let proposal = (!differing.is_empty()).then(|| {
            let table = ResourceTable::spanning(tables.iter().map(|(_, table)| table));
            let heading =
                format!("format: 1\ntoolkit: {} {}\narch: {}\n", key.axis, key.series, key.arch);
            file_text(CONFIG_FILE, &format!("{heading}{table}"))
        });
        findings.push(Finding { file: key.file(snapshots), proposal, cells: differing });
    }
    Ok(findings)
}

/// A toolkit's first snapshot is shown against that of the newest toolkit before it.
pub(super) fn describe(
    snapshots: &Snapshots<'_>,
    name: &str,
    old: Option<&str>,
    new: &str,
    cells: &[CellReport],
    pending: &mut Pending,
) -> Result<(), String> {
    let (new, key) =
        (parse(new)?, Key::parse(name).ok_or("its name is no toolkit and architecture")?);
    let names = snapshots.names(&codegen_folder(&snapshots.subject.config), ".snap");
    let is_earlier =
        |other: &Key| (other.axis, &other.arch) == (key.axis, &key.arch) && *other < key;
    let earlier = names.iter().filter_map(|name| Key::parse(name)).filter(is_earlier).max();
    let baseline = match (old.map(parse), earlier) {
        (Some(Ok(old)), _) => Some(old),
        (Some(Err(why)), _) => {
            pending.changes.push(Change::Unreadable(why));
            None
        }
        (None, Some(earlier)) => {
            pending.baseline = Some(earlier.name());
            earlier.stored(snapshots).map_err(|error| error.to_string())?
        }
        (None, None) => None,
    };
    pending.changes.extend(baseline.unwrap_or_default().changes(&new));

    let tables = tables(cells).remove(&key).unwrap_or_default();
    for (index, table) in tables {
        match new.covers(&table) {
            true => pending.agreeing.push(cells[index].id.clone()),
            false => pending
                .dissent
                .push((cells[index].id.clone(), Dissent::Differs(new.changes(&table)))),
        }
    }
    Ok(())
}

fn parse(text: &str) -> Result<ResourceTable, String> {
    let is_heading = |line: &&str| line.starts_with("toolkit: ") || line.starts_with("arch: ");
    ResourceTable::parse(body_lines(text)?.skip_while(is_heading))
}
