//! Searches of preprocessed sources and other large texts. They have a crate of their own so that
//! the dev build, which `cargo xtask` runs, can optimise them.
//!
//! This crate is a part of the `kernel-matrix` binary and has no stable Rust interface.
#![doc(hidden)]

use std::{collections::BTreeSet, iter::successors};

pub fn contains(text: &[u8], wanted: &[u8]) -> bool {
    find(text, wanted).is_some()
}

/// Where `wanted` first starts. `memchr` would do, but the dev build does not optimise that crate.
fn find(text: &[u8], wanted: &[u8]) -> Option<usize> {
    const BLOCK: usize = 64;
    let (Some(first), Some(last)) = (wanted.first(), wanted.last()) else { return Some(0) };
    let ends = text.get(wanted.len() - 1..)?;
    for (index, (starts, ends)) in text.chunks(BLOCK).zip(ends.chunks(BLOCK)).enumerate() {
        // With no early exit, this compares a whole block at once.
        let may_start =
            starts.iter().zip(ends).fold(false, |any, (a, b)| any | ((a == first) & (b == last)));
        let mut places = index * BLOCK..index * BLOCK + ends.len();
        if may_start
            && let Some(at) =
                places.find(|at| text[*at] == *first && text[*at..].starts_with(wanted))
        {
            return Some(at);
        }
    }
    None
}

/// `text` with `new` for each `old`.
pub fn replaced(text: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    replaced_where(text, old, new, |_| true)
}

/// The same, only in the lines of C or PTX that say which file the code is from.
pub fn replaced_in_line_markers(text: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    replaced_where(text, old, new, |at| {
        let line =
            &text[text[..at].iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1)..];
        [&b"# "[..], b"#line ", b"\t.file"].iter().any(|start| line.starts_with(start))
    })
}

fn replaced_where(
    text: &[u8],
    old: &[u8],
    new: &[u8],
    is_wanted: impl Fn(usize) -> bool,
) -> Vec<u8> {
    if old.is_empty() {
        return text.to_vec();
    }
    let (mut result, mut copied) = (Vec::with_capacity(text.len()), 0);
    let after = |from: usize| Some(from + find(&text[from..], old)?);
    for at in successors(after(0), |at| after(at + old.len())).filter(|at| is_wanted(*at)) {
        result.extend_from_slice(&text[copied..at]);
        result.extend_from_slice(new);
        copied = at + old.len();
    }
    result.extend_from_slice(&text[copied..]);
    result
}

/// Whether preprocessed code may use `folder` when it runs. A `__FILE__` with a number after it
/// only says where an error is. gcc breaks the line after one in a system header's macro.
pub fn uses_folder(text: &[u8], folder: &[u8]) -> bool {
    let mut sources = BTreeSet::new();
    let after = |from: usize| Some(from + find(&text[from..], folder)?);
    successors(after(0), |at| after(at + 1)).any(|at| {
        let start = text[..at].iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        let line = text[at..].split(|byte| *byte == b'\n').next().unwrap_or_default();
        let (name, rest) = line.split_at(find(line, b"\"").unwrap_or(line.len()));
        if text[start] == b'#' {
            sources.insert(name);
            return false;
        }
        let starts_number = |pair: &[u8]| b" (,\"".contains(&pair[0]) && pair[1].is_ascii_digit();
        let is_place = rest.trim_ascii() == b"\"" || rest.windows(2).any(starts_number);
        // A macro that makes a string of `__FILE__` escapes its quotes.
        !(is_place && sources.contains(name.strip_suffix(b"\\").unwrap_or(name)))
    })
}

/// The files that a preprocessor's output says it included.
pub fn included_files(text: &[u8]) -> BTreeSet<Vec<u8>> {
    let files = text.split(|byte| *byte == b'\n').filter_map(entered_file);
    // Compilers enter `<built-in>` and `<command line>` too.
    files.filter(|file| !file.starts_with(b"<")).collect()
}

/// The file of a line marker such as `# 1 "a.h" 1 3`. One without the flag 1 enters no file.
fn entered_file(line: &[u8]) -> Option<Vec<u8>> {
    let line = line.strip_prefix(b"# ")?;
    let mut rest = &line[line.iter().position(|byte| *byte == b'"')? + 1..];
    let mut file = Vec::new();
    loop {
        let (byte, length) = match *rest {
            [] => return None,
            [b'"', b' ', b'1', ..] => return Some(file),
            [b'"', ..] => return None,
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), 4)
            }
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', escaped, ..] => (escaped, 2),
            [plain, ..] => (plain, 1),
        };
        file.push(byte);
        rest = &rest[length..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_files_that_are_entered_count_under_their_real_names() {
        let text = br##"# 1 "k.c"
# 1 "<built-in>" 1
# 1 "a \"b\".h" 1 3 4
# 1 "caf\303\251.h" 1
# 9 "renamed.h"
# 2 "k.c" 2
puts("# 1 \"no.h\" 1");"##;
        let expected = ["a \"b\".h", "caf\u{e9}.h"].map(|name| name.as_bytes().to_vec());
        assert_eq!(included_files(text), expected.into());
    }

    #[test]
    fn a_string_is_no_line_marker() {
        let replaced = replaced_in_line_markers(b"# 1 \"/a/k\"\nf(\"/a/k\");", b"/a", b"/bc");
        assert_eq!(replaced, b"# 1 \"/bc/k\"\nf(\"/a/k\");");
    }

    #[test]
    fn only_the_place_of_an_error_leaves_a_folder_unused() {
        for (code, is_used) in [
            (r#"fail("/a/k.c", __func__, static_cast<int>(12));"#, false),
            (r#"puts("/a/k.c" ":" "12");"#, false),
            ("fail(\n\"/a/k.c\"\n, 12);", false),
            (r#"puts("at " "\"/a/k.c\"" ":" "12");"#, false),
            (r#"open("/a/data", 0);"#, true),
            (r#"auto data = path("/a/k.c").parent_path() / "v2";"#, true),
        ] {
            let text = format!("# 1 \"/a/k.c\"\n{code}\n");
            assert_eq!(uses_folder(text.as_bytes(), b"/a"), is_used, "{code}");
        }
    }

    #[test]
    fn a_match_is_found_wherever_it_lies() {
        for (at, after) in (0..200).flat_map(|at| [(at, 0), (at, 70)]) {
            let text = [&b"a-c".repeat(70)[..at], b"abc", &b"c".repeat(after)].concat();
            assert_eq!((find(&text, b"abc"), find(&text, b"abd")), (Some(at), None));
        }
        assert_eq!(find(b"ab", b"abc"), None);
    }

    #[test]
    fn matches_do_not_overlap() {
        assert_eq!(replaced(b"aaa/b", b"aa", b"x"), b"xa/b");
        assert_eq!(replaced(b"ab", b"", b"x"), b"ab");
    }
}
