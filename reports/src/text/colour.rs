//! Colour for a terminal. It only repeats what the words say.

const RED: &str = "1;31";
const GREEN: &str = "1;32";
const YELLOW: &str = "1;33";
const BOLD: &str = "1";

/// A summary or a line of progress, with its labels and outcomes in colour.
pub fn coloured(text: &str) -> String {
    text.split_inclusive('\n').map(line).collect()
}

fn line(line: &str) -> String {
    if let Some((label, rest)) = line.split_once(": ")
        && let Some(style) = label_style(label)
    {
        return format!("{}: {rest}", paint(label, style));
    }
    if !["torch ", "no torch", "["].iter().any(|start| line.starts_with(start)) {
        return line.to_owned();
    }
    let word = |piece: &str| {
        let (word, space) = piece.split_at(piece.trim_end().len());
        outcome_style(word).map_or(piece.to_owned(), |style| paint(word, style) + space)
    };
    line.split_inclusive(' ').map(word).collect()
}

fn label_style(label: &str) -> Option<&'static str> {
    match label {
        "error" | "failed" | "Broken" => Some(RED),
        "Passed" | "newly fixed" => Some(GREEN),
        "warning" | "could not be checked" | "not run" | "Incomplete" => Some(YELLOW),
        "cause" | "next" => Some(BOLD),
        _ if label.starts_with("newly broken") => Some(RED),
        _ if label.trim_start_matches("newly ").starts_with("deprecated") => Some(YELLOW),
        _ => None,
    }
}

fn outcome_style(word: &str) -> Option<&'static str> {
    match word.split(':').next()? {
        "pass" => Some(GREEN),
        "FAIL" | "XPASS" => Some(RED),
        "ERROR" | "pass*" => Some(YELLOW),
        _ => None,
    }
}

fn paint(text: &str, style: &str) -> String {
    format!("\x1b[{style}m{text}\x1b[0m")
}
