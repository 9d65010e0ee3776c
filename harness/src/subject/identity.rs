//! What a report says of a subject: where it is, and which state of it was checked.

use std::{fmt::Write, path::Path};

use anyhow::Result;
use lazy_regex::regex_is_match;

use super::{Kind, Subject};
use crate::sys::files;

/// Other files are left out of the digest, since logs and reports appear among them during a run.
const SOURCES: [&str; 20] = [
    "c", "cc", "cpp", "cxx", "cu", "cuh", "h", "hh", "hpp", "hxx", "hip", "inc", "inl", "ipp",
    "tpp", "py", "pyx", "cfg", "toml", "snap",
];

impl Subject {
    /// The folder that the file names of its diagnostics start from, if that is the user's own.
    pub fn users_folder(&self) -> Option<&Path> {
        self.is_users.then_some(&self.root)
    }

    /// A digest of its sources and of what the command line adds to its build, along with `cells`.
    /// It is the same in any folder and on any machine.
    pub fn digest(&self, cells: &str) -> Result<String> {
        let build = &self.config.build;
        let mut text =
            format!("{cells}\n{:?} {:?} {:?}\n", self.project, build.requires, build.env);
        writeln!(text, "{:?}", self.tests)?;
        let mut contents = self.contents(None)?;
        // An earlier shard's report may be in the subject, with its copies of snapshots.
        contents.retain(|(name, _)| {
            !regex_is_match!(r"(^|/)cells/(snapshots-\w+|[^/]+/outputs)/", &files::text(name))
        });
        contents.sort_by(|a, b| a.0.cmp(&b.0));
        let is_source =
            |name: &Path| name.extension().is_some_and(|e| SOURCES.iter().any(|s| e == *s));
        for (name, kind) in contents {
            match kind {
                Kind::File if is_source(&name) => {
                    writeln!(text, "{} {name:?}", files::file_sha256(&self.root.join(&name))?)?
                }
                Kind::Link(to) if is_source(&name) || self.root.join(&name).is_dir() => {
                    writeln!(text, "{to:?} {name:?}")?
                }
                _ => {}
            }
        }
        Ok(files::short_digest(text))
    }
}
