//! Messages that several cells share, gathered so that each is shown once.

use std::collections::BTreeMap;

use crate::{CellReport, Diagnostic};

/// One message, and the cells that gave it.
pub(crate) struct Finding<'a> {
    pub(crate) diagnostic: &'a Diagnostic,
    pub(crate) cells: Vec<&'a CellReport>,
}

/// The distinct diagnostics of `cells`: in the order in which they came.
pub(crate) fn findings<'a>(cells: impl IntoIterator<Item = &'a CellReport>) -> Vec<Finding<'a>> {
    let all = cells.into_iter().flat_map(|cell| cell.diagnostics.iter().map(move |d| (d, cell)));
    let groups = group(all.map(|(d, cell)| ((d.severity, &d.file, d.line, &d.message), (d, cell))));
    groups
        .into_iter()
        .map(|(_, members)| {
            let mut cells: Vec<_> = members.iter().map(|(_, cell)| *cell).collect();
            cells.dedup_by_key(|cell| &cell.id);
            Finding { diagnostic: members[0].0, cells }
        })
        .collect()
}

/// Groups values by key, in the order in which each key first appears.
pub(crate) fn group<K: Ord + Clone, V>(
    pairs: impl IntoIterator<Item = (K, V)>,
) -> Vec<(K, Vec<V>)> {
    let mut places = BTreeMap::new();
    let mut groups: Vec<(K, Vec<V>)> = Vec::new();
    for (key, value) in pairs {
        let place = *places.entry(key.clone()).or_insert(groups.len());
        if place == groups.len() {
            groups.push((key, Vec::new()));
        }
        groups[place].1.push(value);
    }
    groups
}
