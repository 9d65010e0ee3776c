//! Text of the subject or of a compiler, kept from being read as Markdown.

use crate::phrases::{clipped, printable};

const LONGEST_PROSE: usize = 600;
const LONGEST_BLOCK: usize = 3000;

/// `text` on one line, with no markup, link, mention or reference to an issue in effect.
pub(crate) fn prose(text: &str) -> String {
    let text = clipped(text, LONGEST_PROSE).split_whitespace().collect::<Vec<_>>().join(" ");
    let mut out = String::new();
    for (at, c) in text.char_indices() {
        let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
        let in_word =
            before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric);
        let opens_line = before.chars().all(|c| c.is_ascii_digit());
        match c {
            '<' => out += "&lt;",
            '>' => out += "&gt;",
            '&' => out += "&amp;",
            // GitHub looks for these in the rendered text, so a word joiner has to part them.
            '@' => out += "@&#8288;",
            '#' => out += "\\#&#8288;",
            '_' if in_word => out.push(c),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => out.extend(['\\', c]),
            '-' | '+' if before.is_empty() => out.extend(['\\', c]),
            '.' | ')' if opens_line && after.starts_with(' ') => out.extend(['\\', c]),
            ':' if after.starts_with("//") => out += "\\:",
            '.' if before.ends_with("www") => out += "\\.",
            _ => out.push(c),
        }
    }
    printable(&out)
}

/// As [`prose`], but what stands between backticks is shown as code, in which nothing acts either.
pub(crate) fn with_code(text: &str) -> String {
    let text = clipped(text, LONGEST_PROSE).split_whitespace().collect::<Vec<_>>().join(" ");
    let parts = Vec::from_iter(text.split('`'));
    // A table's row ends at `|` even in code, and two backticks in a row would open another span.
    let inner = parts.get(1..parts.len() - 1).unwrap_or_default();
    let is_odd = |part: &&str| part.trim().is_empty() || part.contains('|');
    if parts.len() % 2 == 0 || inner.iter().any(is_odd) {
        return prose(&text);
    }
    let part = |(at, part): (usize, &&str)| {
        let space = |is_there| if is_there { " " } else { "" };
        match at % 2 {
            0 => [space(part.starts_with(' ')), &prose(part), space(part.ends_with(' '))].concat(),
            _ => format!("`{part}`"),
        }
    };
    printable(&String::from_iter(parts.iter().enumerate().map(part)))
}

/// A fenced block, which no text inside it can close.
pub(super) fn block(text: &str) -> String {
    block_of("text", text)
}

pub(super) fn block_of(language: &str, text: &str) -> String {
    let text = printable(&clipped(text, LONGEST_BLOCK));
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{text}\n{fence}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_span_that_fits_a_table_is_code() {
        for (text, expected) in [
            ("`a_*` in *b* `<c>`", r"`a_*` in \*b\* `<c>`"),
            ("", ""),
            ("`a' <b>", r"\`a' &lt;b&gt;"),
            ("`a | b`", r"\`a \| b\`"),
            ("`a``<b>`", r"\`a\`\`&lt;b&gt;\`"),
            (r"\`<a>`", r"\\`<a>`"),
        ] {
            assert_eq!(with_code(text), expected);
        }
    }
}
