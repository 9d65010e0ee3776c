//! What a recipe's Jinja is refused for, before it runs and while it does.

use std::{cell::Cell, io};

use crate::{
    InputError,
    limits::{MOST_RENDERED_BYTES, MOST_TAG_BYTES},
};

/// Checks each `{{ }}` and `{% %}` of text that begins on `line` of its file.
pub(super) fn check_tags(text: &str, line: usize) -> Result<(), InputError> {
    let mut done = 0;
    for (at, _) in text.match_indices('{') {
        let close = match text.as_bytes().get(at + 1) {
            Some(b'{') if at >= done => "}}",
            Some(b'%') if at >= done => "%}",
            _ => continue,
        };
        // One that is never closed is the parser's to explain, unless that is too far to go.
        let rest = &text[at + 2..];
        let tag = &rest[..rest.find(close).unwrap_or(rest.len())];
        done = at + 2 + tag.len();
        check_tag(tag).map_err(|why| {
            InputError(format!("line {}: {why}", line + text[..at].matches('\n').count()))
        })?;
    }
    Ok(())
}

pub(super) fn check_tag(tag: &str) -> Result<(), String> {
    if tag.len() > MOST_TAG_BYTES {
        return Err(format!("a Jinja expression is over the limit of {MOST_TAG_BYTES} bytes"));
    }
    let statement = tag.trim_matches(|c: char| c.is_whitespace() || "+-".contains(c));
    let assigned = statement.strip_prefix("set ").and_then(|rest| rest.split_once('='));
    let value = assigned.map_or(statement, |(_, value)| value);
    let items = value.split(['[', ']', '(', ')', ',']).map(str::trim).filter(|i| !i.is_empty());
    let numbers: Option<Vec<_>> = items.map(|i| Some((i, i.parse::<f64>().ok()?))).collect();
    let loses_a_digit = |(text, _): &(&str, f64)| {
        text.split_once('.').is_some_and(|(_, part)| part.len() > 1 && part.ends_with('0'))
    };
    match numbers.into_iter().flatten().find(loses_a_digit) {
        Some((text, number)) => Err(format!("put {text} in quotes: Jinja reads it as {number:?}")),
        None => Ok(()),
    }
}

/// Rendered text, which counts against all that has been `written` for one variant.
pub(super) struct Bounded<'a> {
    pub(super) text: &'a mut Vec<u8>,
    pub(super) written: &'a Cell<usize>,
}

impl io::Write for Bounded<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.written.set(self.written.get() + bytes.len());
        if self.written.get() > MOST_RENDERED_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.text.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
