//! Text without the folders of one machine and one checkout.

use std::{os::unix::ffi::OsStrExt, path::PathBuf};

use kernel_matrix_scan::{contains, replaced, replaced_in_line_markers};

/// Folders, each with a mark that no compiler prints.
#[derive(Clone)]
pub(crate) struct Portable(Vec<(Vec<u8>, PathBuf)>);

impl Portable {
    pub(crate) fn new(folders: impl IntoIterator<Item = (String, PathBuf)>) -> Self {
        Self(Vec::new()).with(folders)
    }

    /// The same with more folders, or with files.
    pub(crate) fn with(self, folders: impl IntoIterator<Item = (String, PathBuf)>) -> Self {
        let mark = |(label, folder)| (format!("\u{1}{label}").into_bytes(), folder);
        let mut marks: Vec<(_, PathBuf)> =
            self.0.into_iter().chain(folders.into_iter().map(mark)).collect();
        // One folder may be inside another.
        marks.sort_by_key(|(_, folder)| std::cmp::Reverse(folder.as_os_str().len()));
        Self(marks)
    }

    pub(crate) fn hide(&self, text: &[u8]) -> Vec<u8> {
        let named = self.pairs().filter(|(_, folder)| contains(text, folder));
        named.fold(text.to_vec(), |text, (mark, folder)| replaced(&text, folder, mark))
    }

    /// As [`Self::hide`], for generated code. A string keeps its folder, as its length may be used.
    pub(crate) fn hide_in_line_markers(&self, code: &[u8]) -> Vec<u8> {
        let named = self.pairs().filter(|(_, folder)| contains(code, folder));
        named.fold(code.to_vec(), |code, (mark, folder)| {
            replaced_in_line_markers(&code, folder, mark)
        })
    }

    pub(crate) fn restore(&self, text: &[u8]) -> Vec<u8> {
        self.pairs().fold(text.to_vec(), |text, (mark, folder)| replaced(&text, mark, folder))
    }

    /// A value as a part of a key.
    pub(crate) fn describe(&self, value: impl std::fmt::Debug) -> String {
        String::from_utf8_lossy(&self.hide(format!("{value:?}").as_bytes())).into_owned()
    }

    fn pairs(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.0.iter().map(|(mark, folder)| (mark.as_slice(), folder.as_os_str().as_bytes()))
    }
}
