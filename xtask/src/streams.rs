//! Standard output and standard error. Neither can stop a run from saving its report.

use std::{
    fs::File,
    io::{self, ErrorKind, Write, stderr, stdout},
    os::{fd::AsFd, unix::fs::FileTypeExt},
    sync::OnceLock,
};

/// Why standard output lacks something that its reader wanted.
static LOSS: OnceLock<io::Error> = OnceLock::new();

/// Writes a line to standard output.
pub(crate) fn say(text: &str) {
    say_as_is(&format!("{}\n", text.trim_end()));
}

/// Writes to standard output. A failure is kept for [`loss`].
pub(crate) fn say_as_is(text: &str) {
    record(stdout().write_all(text.as_bytes()));
}

/// Takes note of how a write to standard output went. A reader that has gone has lost nothing.
pub(crate) fn record(written: io::Result<()>) {
    if let Err(error) = written.and_then(|()| stdout().flush())
        && !reader_has_gone(&error)
    {
        LOSS.get_or_init(|| error);
    }
}

/// The first failure to write to standard output.
pub(crate) fn loss() -> Option<&'static io::Error> {
    LOSS.get()
}

fn reader_has_gone(error: &io::Error) -> bool {
    /// A terminal that has hung up gives this, and so does a failing disk.
    const EIO: i32 = 5;
    let is_device = || {
        let file = File::from(stdout().as_fd().try_clone_to_owned()?);
        io::Result::Ok(file.metadata()?.file_type().is_char_device())
    };
    matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset)
        || (error.raw_os_error() == Some(EIO) && is_device().unwrap_or(false))
}

/// Writes a line to standard error.
pub(crate) fn tell(text: &str) {
    tell_as_is(&format!("{text}\n"));
}

/// Writes to standard error. If that fails, there is nowhere left to say so.
pub(crate) fn tell_as_is(text: &str) {
    let _ = stderr().write_all(text.as_bytes());
}
