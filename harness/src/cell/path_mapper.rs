//! Paths as a report gives them: the same in every cell and on every machine.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::{PoisonError, RwLock},
};

use kernel_matrix_cells::results::Diagnostic;

use crate::sys::files::{normalize, text};

/// A longer source line is cut.
const LONGEST_LINE: usize = 240;
/// No line is shown of a larger file.
const LARGEST_SOURCE: u64 = 16 << 20;

pub(crate) struct PathMapper {
    /// The cell's copy of the subject.
    subject: PathBuf,
    labels: Vec<(String, PathBuf)>,
    /// From a file that hipify or an installation wrote to the one that it read.
    copies: RwLock<BTreeMap<PathBuf, PathBuf>>,
}

impl PathMapper {
    pub(crate) fn new(subject: PathBuf, labels: Vec<(String, PathBuf)>) -> Self {
        Self { subject, labels, copies: RwLock::default() }
    }

    pub(crate) fn add_copies(&self, copies: BTreeMap<PathBuf, PathBuf>) {
        self.copies.write().unwrap_or_else(PoisonError::into_inner).extend(copies);
    }

    /// The file that `file` was made from, or else itself.
    fn source_of(&self, file: &Path) -> PathBuf {
        let (copies, mut file) = (self.copies.read().unwrap_or_else(PoisonError::into_inner), file);
        // hipify may have read an installed copy.
        for _ in 0..2 {
            file = copies.get(&normalize(file)).map_or(file, PathBuf::as_path);
        }
        file.to_owned()
    }

    pub(crate) fn is_own(&self, file: &Path) -> bool {
        normalize(&self.source_of(file)).starts_with(&self.subject)
    }

    /// A file as a report names it.
    pub(crate) fn name(&self, file: &Path) -> String {
        self.shorten(&text(&self.original(file)))
    }

    /// The file that the subject's author wrote, of which `file` may be a link or hipify's copy.
    pub(crate) fn original(&self, file: &Path) -> PathBuf {
        let file = &self.source_of(file);
        let real = file.canonicalize().ok().filter(|real| real.starts_with(&self.subject));
        real.unwrap_or_else(|| normalize(file))
    }

    /// Text with the subject's folder left out, and the toolchains' folders as labels.
    pub(crate) fn shorten(&self, message: &str) -> String {
        let message = message.replace(&format!("{}/", text(&self.subject)), "");
        self.labels
            .iter()
            .fold(message, |message, (label, folder)| message.replace(&text(folder), label))
    }

    /// Sets the file, line and source text of a diagnostic.
    pub(crate) fn locate(&self, diagnostic: &mut Diagnostic, file: &Path, line: Option<u32>) {
        let lines = |path: &Path| -> Vec<String> {
            // `#line` can name any file, such as a device.
            let is_source = path
                .metadata()
                .is_ok_and(|f| f.is_file() && (1..LARGEST_SOURCE).contains(&f.len()));
            let bytes = is_source.then(|| fs::read(path).ok()).flatten().unwrap_or_default();
            String::from_utf8_lossy(&bytes)
                .trim_start_matches('\u{feff}')
                .lines()
                .map(str::to_owned)
                .collect()
        };
        let original = self.original(file);
        let source = lines(&original);
        let mut line = line;
        if self.source_of(file) != file && lines(file) != source {
            // hipify adds a line or two at the top, and rewrites the others in place.
            let added = u32::try_from(lines(file).len().saturating_sub(source.len())).unwrap_or(0);
            line = line.map(|line| line.saturating_sub(added).max(1));
            diagnostic.column = None;
        }
        let shown = line.and_then(|line| source.get((line as usize).checked_sub(1)?));
        diagnostic.source =
            shown.map(|shown| shown.trim_end().chars().take(LONGEST_LINE).collect());
        diagnostic.file = Some(self.shorten(&text(&original)));
        diagnostic.line = line;
    }
}
