//! Turns a bug in this program into an error, so that the rest of the work is kept.

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Result, anyhow};

/// The result of `work`, or an error if it panics. The caller must not trust what it left half done.
pub fn contain<T>(work: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        let message = formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        anyhow!("kernel-matrix itself failed, which is a bug in it: {message}")
    })
}
