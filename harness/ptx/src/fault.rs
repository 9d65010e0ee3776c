//! What can go wrong.

use std::fmt;

/// Text that is not a PTX module.
#[derive(Clone, Debug, thiserror::Error)]
#[error("line {line} of the PTX: {message}")]
pub struct ParseError {
    pub line: usize,
    pub message: String,
}

/// Why a launch did not finish.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Stop {
    /// The kernel or its launch is wrong.
    #[error(transparent)]
    Fault(#[from] Fault),
    /// The executor lacks the named instruction or feature, so nothing is known about the kernel.
    #[error("{0}")]
    Unsupported(String),
}

/// A mistake of the program under test.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub kind: FaultKind,
    /// Names the block and the thread, where there are any.
    pub message: String,
    /// Known for code compiled with `-lineinfo`.
    pub place: Option<Place>,
}

impl Fault {
    pub(crate) fn new(kind: FaultKind, message: String) -> Self {
        Self { kind, message, place: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    OutOfBounds,
    Misaligned,
    Unwritten,
    Race,
    DivergentBarrier,
    LaunchRefused,
    EndlessLoop,
    Trap,
}

/// A line of source code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub file: String,
    pub line: u32,
    /// The calls that lead here, the innermost first.
    pub inlined_at: Vec<(String, u32)>,
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.file, self.line)?;
        match self.inlined_at.last() {
            Some((file, line)) => write!(formatter, " (from {file}:{line})"),
            None => Ok(()),
        }
    }
}
