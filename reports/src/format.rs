//! The files that a run writes.

use kernel_matrix_cells::results::{CellReport, REPORT_FILES, Report};

use crate::{html, junit, markdown, sarif};

/// Gives the text of a cell's log, if it can be had.
pub type Logs<'a> = &'a dyn Fn(&CellReport) -> Option<String>;

/// In the order of [`REPORT_FILES`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Html,
    Markdown,
    Junit,
    Sarif,
    Support,
    Json,
}

impl Format {
    pub const ALL: [Self; 6] =
        [Self::Html, Self::Markdown, Self::Junit, Self::Sarif, Self::Support, Self::Json];

    pub fn file(self) -> &'static str {
        REPORT_FILES[self as usize]
    }

    pub fn render(self, report: &Report, logs: Logs<'_>) -> String {
        match self {
            Self::Html => html::page(report, logs),
            Self::Markdown => markdown::comment(report),
            Self::Junit => junit::document(report),
            Self::Sarif => pretty(&sarif::log(report)),
            Self::Support => markdown::support_table(report),
            Self::Json => pretty(report),
        }
    }
}

fn pretty(value: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(value).expect("every key is a string") + "\n"
}
