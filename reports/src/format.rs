//! The files that a run writes.

use crate::{CellReport, REPORT_FILE, Report, html, junit, markdown, sarif};

/// Gives the text of a cell's log, if it can be had.
pub type Logs<'a> = &'a dyn Fn(&CellReport) -> Option<String>;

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
    /// In the order of writing: where `report.json` stands, the others do.
    pub const ALL: [Self; 6] =
        [Self::Html, Self::Markdown, Self::Junit, Self::Sarif, Self::Support, Self::Json];

    pub fn file(self) -> &'static str {
        match self {
            Self::Html => "report.html",
            Self::Markdown => "report.md",
            Self::Junit => "junit.xml",
            Self::Sarif => "report.sarif",
            Self::Support => "support.md",
            Self::Json => REPORT_FILE,
        }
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
