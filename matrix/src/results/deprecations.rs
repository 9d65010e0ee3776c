//! Early warning: the subject's uses of what upstream has deprecated.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    CellReport, Diagnostic, Severity,
    causes::{Explained, explained},
    group,
};
use crate::{Cause, Factor};

/// One line of the subject that uses something deprecated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Deprecation {
    pub file: String,
    pub line: Option<u32>,
    pub source: Option<String>,
    /// Each compiler's distinct warnings about it.
    pub messages: Vec<String>,
    /// Where the line stops compiling, if a cell of this run shows that.
    pub breaks_in: Option<BreakingRelease>,
    /// Whether the run was compared with a baseline that lacks it.
    #[serde(default)]
    pub new: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BreakingRelease {
    pub axis: Factor,
    pub version: String,
}

impl std::fmt::Display for BreakingRelease {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.axis, self.version)
    }
}

impl Diagnostic {
    /// Whether it warns of something deprecated in the subject's own code.
    pub fn is_deprecation(&self) -> bool {
        self.severity == Severity::Warning
            && self.own_file().is_some()
            && self.message.contains("deprecated")
    }
}

/// A warning without the template arguments and the flag that tell its repeats apart.
fn wording(message: &str) -> String {
    let message = message.trim_end_matches(" [-Wdeprecated-declarations]");
    match message
        .split_once(" [with ")
        .and_then(|(start, rest)| Some((start, rest.split_once("]'")?.1)))
    {
        Some((start, end)) => format!("{start}'{end}"),
        None => message.to_owned(),
    }
}

pub(super) fn deprecations(cells: &[CellReport], causes: &[Cause]) -> Vec<Deprecation> {
    let warnings = cells.iter().flat_map(|cell| &cell.diagnostics).filter(|d| d.is_deprecation());
    let mut cause_at = HashMap::new();
    for Explained { cause, cells, .. } in explained(cells, causes) {
        for error in cells.into_iter().flat_map(CellReport::errors) {
            cause_at.entry((error.file.as_deref(), error.line)).or_insert(cause);
        }
    }
    let breaks_in = |warning: &Diagnostic| {
        let cause = cause_at.get(&(warning.file.as_deref(), warning.line))?;
        let change =
            cause.axes.iter().find(|change| change.last_good.is_some() && !cause.confounded)?;
        Some(BreakingRelease { axis: change.axis, version: change.first_bad.clone() })
    };
    let mut all: Vec<_> = group(warnings.map(|warning| ((&warning.file, warning.line), warning)))
        .into_iter()
        .map(|((file, line), warnings)| {
            let messages = group(warnings.iter().map(|warning| (wording(&warning.message), ())));
            Deprecation {
                file: file.clone().unwrap_or_default(),
                line,
                source: warnings[0].source.clone(),
                messages: messages.into_iter().map(|(message, _)| message).collect(),
                breaks_in: breaks_in(warnings[0]),
                new: false,
            }
        })
        .collect();
    all.sort_by_key(|use_| (use_.breaks_in.is_none(), use_.file.clone(), use_.line));
    all
}
