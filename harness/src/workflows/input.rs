//! The files that the user names: reports, baselines, shards and a bundle's results.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use anyhow::Result;
use kernel_matrix_cells::{InputError, limits::MOST_REPORT_BYTES, results::REPORT_FILE};

/// The report that the user names by its file or its folder.
pub fn report_file(path: &Path) -> PathBuf {
    if path.is_dir() { path.join(REPORT_FILE) } else { path.to_owned() }
}

/// Reads and parses one. A refusal names it.
pub fn read<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T, InputError>) -> Result<T> {
    let parsed = text(path).and_then(|text| parse(&text));
    Ok(parsed.map_err(|error| InputError(format!("{}: {error}", path.display())))?)
}

/// The text of one, which may be a pipe.
pub(super) fn text(path: &Path) -> Result<String, InputError> {
    let require_small = |bytes: u64| match bytes {
        ..=MOST_REPORT_BYTES => Ok(()),
        _ => Err(io::Error::other(format!(
            "it is over the limit of {} GiB",
            MOST_REPORT_BYTES >> 30
        ))),
    };
    let attempt = || {
        let file = File::open(path)?;
        require_small(file.metadata()?.len())?;
        let mut reader = BufReader::new(file).take(MOST_REPORT_BYTES + 1);
        if reader.fill_buf()?.contains(&0) {
            return Err(io::Error::other("it is not UTF-8 text"));
        }
        let mut text = String::new();
        require_small(reader.read_to_string(&mut text)? as u64)?;
        Ok(text)
    };
    attempt().map_err(|error| InputError(error.to_string()))
}
