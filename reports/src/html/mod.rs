//! `report.html`: one file, in which a script lays out the run's data as text nodes.

mod data;
mod logs;
mod plots;

use kernel_matrix_cells::results::Report;
use quick_xml::escape::escape;

use crate::{
    Logs,
    phrases::{printable, title},
    text,
};

const STYLE: &str = include_str!("page.css");
const SCRIPTS: [&str; 6] = [
    include_str!("parts.js"),
    include_str!("cell.js"),
    include_str!("map.js"),
    include_str!("plots.js"),
    include_str!("tests.js"),
    include_str!("page.js"),
];

pub(crate) fn page(report: &Report, logs: Logs<'_>) -> String {
    let title = printable(&format!("{}: {}", report.verdict().word(), title(report)));
    // Nothing in the data may end its element, or be obeyed in a CI runner's log.
    let data = data::of(report, logs).to_string();
    let data = data.replace('<', r"\u003c").replace("##[", r"##\u005b");
    format!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<title>{title}</title>
<style>
{STYLE}</style>
</head>
<body>
<pre id="plain">{plain}</pre>
<script id="data" type="application/json">{data}</script>
<script>
"use strict";
{script}</script>
</body>
</html>
"#,
        title = escape(title),
        plain = escape(text::summary(report)),
        script = SCRIPTS.join("\n"),
    )
}
