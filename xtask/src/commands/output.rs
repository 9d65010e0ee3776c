//! The folder that `--out` names.

use std::{io::ErrorKind, path::Path};

use anyhow::Result;
use kernel_matrix_harness::write_atomically;
use kernel_matrix_reports::REPORT_FILES;

/// The folder of the cells' logs and binaries.
pub(super) const CELLS: &str = "cells";

/// A run that is cut short must not leave an earlier run's verdict standing as its own.
pub(super) fn remove_reports(out: &Path) -> Result<()> {
    for name in REPORT_FILES {
        match fs_err::remove_file(out.join(name)) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
            _ => {}
        }
    }
    Ok(())
}

/// Makes the folder, and marks what cells put there so that no other run takes it for sources.
pub(super) fn prepare(out: &Path) -> Result<()> {
    let tag = "Signature: 8a477f597d28d172789f06886806bc55\n# Written by kernel-matrix.\n";
    write_atomically(&out.join(CELLS).join("CACHEDIR.TAG"), tag)
}
