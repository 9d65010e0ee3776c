//! Leaves out of preprocessed C++ the library declarations that nothing can reach.
//!
//! A declaration may go only if the compiler is known to accept it. So the caller compiles a source
//! whole once, keeps its [`Checkpoint`]s, and later trims up to one that it has seen.
//!
//! This crate is a part of the `kernel-matrix` binary and has no stable Rust interface.
#![doc(hidden)]

mod hazards;
mod head;
mod lex;
mod outline;
mod reach;

use std::hash::Hasher;

use self::{
    lex::{Marker, Tokens},
    outline::Outline,
};

/// Whose file a token is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Subject,
    /// The compiler's or the toolkit's. A compiler may look these up by itself, so all are kept.
    System,
    /// The headers that may be trimmed.
    Library,
}

/// The end of one of the subject's `#include` lines.
#[derive(Clone, Copy, Debug)]
pub struct Checkpoint {
    /// Two sources with the same digest have the same tokens and pragmas up to here, and from here
    /// on differ only in the subject's own.
    pub digest: [u64; 2],
    /// How many of the tokens before it are the library's.
    pub library_tokens: usize,
    token: usize,
}

/// A preprocessor's output.
pub struct Source<'t> {
    tokens: Tokens<'t>,
    outline: Outline,
}

/// The files that a preprocessor's output says it included.
pub fn included_files(text: &[u8]) -> Vec<Vec<u8>> {
    let markers = text.split(|byte| *byte == b'\n').filter_map(Marker::parse);
    // Compilers enter `<built-in>` and `<command line>` too.
    markers.filter(|m| m.enters && !m.file.starts_with(b"<")).map(|marker| marker.file).collect()
}

/// `text` with `new` for each `old`. It is here since only this crate is always optimised.
pub fn replaced(text: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let (mut result, mut copied) = (Vec::with_capacity(text.len()), 0);
    let Some(first) = old.first() else { return text.to_vec() };
    for (at, byte) in text.iter().enumerate() {
        if byte == first && at >= copied && text[at..].starts_with(old) {
            result.extend(&text[copied..at]);
            result.extend(new);
            copied = at + old.len();
        }
    }
    result.extend(&text[copied..]);
    result
}

impl<'t> Source<'t> {
    /// None if it is not well-formed enough to be trimmed.
    pub fn read(text: &'t [u8], origin_of: &dyn Fn(&[u8]) -> Origin) -> Option<Self> {
        let tokens = Tokens::read(text, origin_of)?;
        Some(Self { outline: Outline::read(&tokens)?, tokens })
    }

    /// Those that follow some of the library, in order.
    pub fn checkpoints(&self) -> Vec<Checkpoint> {
        let (mut checkpoints, mut counted, mut library_tokens) = (Vec::new(), 0, 0);
        for end in &self.tokens.returns {
            let (token, new) = (end.before, &self.tokens.list[counted..end.before]);
            library_tokens += new.iter().filter(|token| token.origin == Origin::Library).count();
            counted = token;
            if library_tokens > 0 && self.outline.boundaries.contains(&token) {
                let digest = [end.digest, self.tokens.foreign.finish()];
                checkpoints.push(Checkpoint { digest, library_tokens, token });
            }
        }
        checkpoints
    }

    /// Whether a pragma of the subject's makes a warning an error.
    pub fn raises_warnings(&self) -> bool {
        hazards::has_pragma(&self.tokens, &["GCC diagnostic error", "nv_diag_error", "diag_error"])
    }

    /// Whether it might compile and load without optimisation, and not with it.
    pub fn depends_on_optimiser(&self) -> bool {
        hazards::depends_on_optimiser(&self.tokens, &self.outline)
    }

    /// Whether trimming could hide an error that the subject's code causes in the library's.
    pub fn subject_intrudes(&self) -> bool {
        hazards::intrudes(&self.tokens, &self.outline)
    }

    /// The text without what nothing reaches before `end`. Lines keep their numbers.
    pub fn trimmed(&self, end: &Checkpoint) -> Vec<u8> {
        let text = self.tokens.text;
        let (mut trimmed, mut copied) = (Vec::with_capacity(text.len()), 0);
        for unreached in reach::unreached(&self.tokens, &self.outline, end.token) {
            for span in unreached.map(|at| self.tokens.span(at)) {
                // Between two tokens there are only spaces, line markers and pragmas.
                let between = &text[copied..span.start];
                if between.iter().any(|byte| *byte != b' ') {
                    trimmed.extend(between);
                }
                trimmed.extend(text[span.clone()].iter().filter(|byte| **byte == b'\n'));
                copied = span.end;
            }
        }
        trimmed.extend(&text[copied..]);
        trimmed
    }
}
