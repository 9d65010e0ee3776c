//! Why a cell goes no further.

#[derive(Clone, Debug)]
pub(crate) enum Stop {
    /// The subject is at fault.
    Fail(String),
    /// The cell could not be checked. Any error of the harness itself is one of these.
    Error(String),
    Unsupported(String),
}

impl<E: Into<anyhow::Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Error(format!("{:#}", error.into()))
    }
}
