//! Submodules that were never checked out.

use std::path::PathBuf;

use lazy_regex::regex;

use super::Subject;
use crate::sys::files;

impl Subject {
    /// The folders that a `.gitmodules` names and that hold nothing, relative to the root.
    pub(crate) fn empty_submodules(&self) -> Vec<PathBuf> {
        let names = self.contents(None).unwrap_or_default().into_iter().map(|(name, _)| name);
        let names = names.filter(|name| name.ends_with(".gitmodules"));
        let mut lists: Vec<_> = names.map(|name| self.root.join(name)).collect();
        lists.extend(self.checkout().map(|top| top.join(".gitmodules")));

        let mut empty = Vec::new();
        for list in lists {
            let text = std::fs::read_to_string(&list).unwrap_or_default();
            for entry in regex!(r#"(?m)^\s*path\s*=\s*"?(.+?)"?\s*$"#).captures_iter(&text) {
                let folder = files::normalize(&list.with_file_name(&entry[1]));
                if files::entries(&folder).iter().all(|(name, _)| name == ".git") {
                    empty.extend(folder.strip_prefix(&self.root).map(PathBuf::from));
                }
            }
        }
        empty.sort();
        empty.dedup();
        empty
    }
}
