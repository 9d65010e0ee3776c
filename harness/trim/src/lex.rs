//! Splits a preprocessor's output into tokens, and follows its line markers.

use std::{
    hash::{DefaultHasher, Hasher},
    ops::Range,
};

use rustc_hash::FxHashMap;

use crate::Origin;

/// An identifier or keyword, by its number in one source.
pub(crate) type Name = usize;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Name(u32),
    /// A literal or an operator.
    Other,
}

#[derive(Clone, Copy)]
pub(crate) struct Token {
    pub(crate) kind: Kind,
    pub(crate) origin: Origin,
    start: u32,
    end: u32,
}

/// A line that starts with `#` and is no line marker.
pub(crate) struct Directive {
    pub(crate) span: Range<usize>,
    /// The token after it.
    pub(crate) before: usize,
    pub(crate) origin: Origin,
}

/// The end of one of the subject's own `#include` lines.
pub(crate) struct Return {
    pub(crate) before: usize,
    /// Of all that the compiler has read so far, without the names of files.
    pub(crate) digest: u64,
}

pub(crate) struct Tokens<'t> {
    pub(crate) text: &'t [u8],
    pub(crate) list: Vec<Token>,
    pub(crate) names: FxHashMap<&'t [u8], u32>,
    pub(crate) pragmas: Vec<Directive>,
    pub(crate) returns: Vec<Return>,
    /// The digest of all that is not the subject's.
    pub(crate) foreign: DefaultHasher,
}

/// A line such as `# 1 "a.h" 1 3`.
pub(crate) struct Marker {
    pub(crate) file: Vec<u8>,
    pub(crate) enters: bool,
    leaves: bool,
    is_system: bool,
}

impl<'t> Tokens<'t> {
    /// None for a text too long for the offsets.
    pub(crate) fn read(text: &'t [u8], origin_of: &dyn Fn(&[u8]) -> Origin) -> Option<Self> {
        u32::try_from(text.len()).ok()?;
        let (list, names, pragmas, returns, foreign) = Default::default();
        let mut tokens = Self { text, list, names, pragmas, returns, foreign };
        let (mut includes, mut digest) = (Vec::new(), DefaultHasher::new());
        let (mut at, mut is_system) = (0, false);
        while let Some(&byte) = text.get(at) {
            let (start, before) = (at, tokens.list.len());
            let origin = includes.last().copied().unwrap_or(Origin::Subject);
            if byte.is_ascii_whitespace() {
                at += 1;
                continue;
            } else if byte != b'#' {
                at = token_end(text, at);
                tokens.push(start..at, origin);
            } else {
                at = run_end(text, at, |byte| byte != b'\n');
                if let Some(marker) = Marker::parse(&text[start..at]) {
                    // `#line` renames a file and neither enters nor leaves one.
                    if marker.enters {
                        includes.push(origin_of(&marker.file));
                    } else if marker.leaves
                        && includes.pop() != Some(Origin::Subject)
                        && includes.last().is_none_or(|origin| *origin == Origin::Subject)
                    {
                        tokens.returns.push(Return { before, digest: digest.finish() });
                    }
                    is_system = marker.is_system;
                    continue;
                }
                tokens.pragmas.push(Directive { span: start..at, before, origin });
            }
            let foreign = (origin != Origin::Subject).then_some(&mut tokens.foreign);
            for digest in foreign.into_iter().chain([&mut digest]) {
                digest.write(&text[start..at]);
                digest.write_u8(is_system.into());
            }
        }
        Some(tokens)
    }

    fn push(&mut self, span: Range<usize>, origin: Origin) {
        let (word, next) = (&self.text[span.clone()], self.names.len() as u32);
        let is_name = !word[0].is_ascii_digit() && word.iter().all(|byte| in_name(*byte));
        let kind = match is_name {
            true => Kind::Name(*self.names.entry(word).or_insert(next)),
            false => Kind::Other,
        };
        self.list.push(Token { kind, origin, start: span.start as u32, end: span.end as u32 });
    }

    pub(crate) fn span(&self, at: usize) -> Range<usize> {
        self.list.get(at).map_or(0..0, |token| token.start as usize..token.end as usize)
    }

    /// A token's text, which is empty outside the source.
    pub(crate) fn word(&self, at: usize) -> &'t [u8] {
        &self.text[self.span(at)]
    }

    pub(crate) fn before(&self, at: usize) -> &'t [u8] {
        self.word(at.wrapping_sub(1))
    }

    pub(crate) fn name(&self, at: usize) -> Option<Name> {
        match self.list.get(at)?.kind {
            Kind::Name(name) => Some(name as Name),
            Kind::Other => None,
        }
    }

    /// The token after the bracket that closes the one at `open`.
    pub(crate) fn after_group(&self, open: usize) -> usize {
        let mut depth = 0_usize;
        for at in open..self.list.len() {
            match self.word(at) {
                b"(" | b"[" | b"{" => depth += 1,
                b")" | b"]" | b"}" if depth <= 1 => return at + 1,
                b")" | b"]" | b"}" => depth -= 1,
                _ => {}
            }
        }
        self.list.len()
    }

    /// The token after the `>` that closes the `<` at `open`, unless that was a comparison.
    pub(crate) fn after_arguments(&self, open: usize) -> Option<usize> {
        let (mut at, mut depth) = (open + 1, 1);
        while depth > 0 {
            match self.word(at) {
                b"(" | b"[" | b"{" => at = self.after_group(at) - 1,
                b"<" if self.name(at - 1).is_some() => depth += 1,
                b">" => depth -= 1,
                b";" | b")" | b"}" | b"" => return None,
                _ => {}
            }
            at += 1;
        }
        Some(at)
    }
}

impl Marker {
    pub(crate) fn parse(line: &[u8]) -> Option<Self> {
        let rest = line.strip_prefix(b"# ")?;
        let digits = run_end(rest, 0, |byte| byte.is_ascii_digit());
        let mut bytes = rest[digits..].strip_prefix(b" \"").filter(|_| digits > 0)?.iter();
        let mut file = Vec::new();
        loop {
            file.push(match *bytes.next()? {
                b'"' => break,
                b'\\' => match *bytes.next()? {
                    first @ b'0'..=b'3' => [first, *bytes.next()?, *bytes.next()?]
                        .iter()
                        .fold(0, |value: u8, digit| value << 3 | digit & 7),
                    b'n' => b'\n',
                    b't' => b'\t',
                    other => other,
                },
                other => other,
            });
        }
        let [enters, leaves, is_system] = [b'1', b'2', b'3'].map(|f| bytes.as_slice().contains(&f));
        Some(Self { file, enters, leaves, is_system })
    }
}

fn in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'\\' | 0x80..)
}

fn run_end(text: &[u8], from: usize, goes_on: impl Fn(u8) -> bool) -> usize {
    text[from..].iter().position(|byte| !goes_on(*byte)).map_or(text.len(), |length| from + length)
}

fn token_end(text: &[u8], start: usize) -> usize {
    match text[start..] {
        [quote @ (b'"' | b'\''), ..] => {
            let mut at = start + 1;
            while text.get(at).is_some_and(|byte| ![quote, b'\n'].contains(byte)) {
                at += if text[at] == b'\\' { 2 } else { 1 };
            }
            text.len().min(at + 1)
        }
        [b'0'..=b'9', ..] => run_end(text, start, |b| in_name(b) || matches!(b, b'.' | b'\'')),
        [first, ..] if in_name(first) => {
            let end = run_end(text, start, in_name);
            let is_raw = matches!(&text[start..end], b"R" | b"LR" | b"uR" | b"UR" | b"u8R");
            if is_raw && text.get(end) == Some(&b'"') { raw_end(text, end) } else { end }
        }
        [b'.', b'.', b'.', ..] | [b'<', b'=', b'>', ..] => start + 3,
        [b':', b':', ..] | [b'-', b'>', ..] | [b'<', b'<', ..] | [b'&', b'&', ..] => start + 2,
        [b'=' | b'!' | b'<' | b'>', b'=', ..] => start + 2,
        _ => start + 1,
    }
}

fn raw_end(text: &[u8], quote: usize) -> usize {
    let open = run_end(text, quote, |byte| byte != b'(');
    let close = [b")", &text[quote + 1..open], b"\""].concat();
    let found = text[open..].windows(close.len()).position(|window| window == close);
    found.map_or(text.len(), |length| open + length + close.len())
}
