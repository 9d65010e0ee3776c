//! Finds a project's tests for pytest, which also runs unittest's.

use std::path::{Path, PathBuf};

use lazy_regex::{regex, regex_is_match};

use super::{
    Subject,
    survey::{self, read},
};
use crate::sys::files::text;

impl Subject {
    /// The paths to give pytest, if the project has such tests. None are needed if its settings
    /// say where they are.
    pub(crate) fn pytest_paths(&self) -> Option<Vec<String>> {
        paths(&self.folder())
    }
}

fn paths(project: &Path) -> Option<Vec<String>> {
    let settings =
        ["pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg"];
    let names_tests = |text: String| regex_is_match!(r"(?m)^(testpaths|python_files) *[=:]", &text);
    if settings.iter().any(|name| names_tests(read(&project.join(name)))) {
        return Some(Vec::new());
    }
    let mut files = survey::files(project, regex!(r"^test.*\.py$|_tests?\.py$"));
    files.retain(|file| {
        let has_tests = regex_is_match!(
            r"(?m)^\s*(async )?def test|^class Test|^class .*TestCase",
            &read(&project.join(file))
        );
        let is_anothers = regex_is_match!(
            r"(?i)(^|/)(\.[^/]*|build|dist|vendor(ed)?|(third|3rd).?party|extern(al)?|deps|subprojects|cutlass)/",
            &text(file)
        );
        has_tests && !is_anothers
    });
    let is_aside = |file: &PathBuf| {
        regex_is_match!(
            r"(?i)^(examples?|samples?|docs?|bench(marks?)?|tools|scripts)/",
            &text(file)
        )
    };
    if !files.iter().all(is_aside) {
        files.retain(|file| !is_aside(file));
    }
    // pytest decides what to take from a folder of tests. It takes other files only by name.
    let folders: Vec<_> = files.iter().filter_map(|file| folder_of_tests(file)).collect();
    files.retain(|file| !folders.iter().any(|folder| file.starts_with(folder)));
    let mut paths: Vec<_> = folders.iter().chain(&files).map(|path| text(path)).collect();
    paths.sort();
    paths.dedup();
    if paths.is_empty() { None } else { Some(paths) }
}

/// The outermost folder that is named for tests, if pytest would find `file` in it.
fn folder_of_tests(file: &Path) -> Option<PathBuf> {
    if !regex_is_match!(r"(^|/)test_[^/]*$|_test\.py$", &text(file)) {
        return None;
    }
    let is_named = |folder: &&Path| folder.ends_with("test") || folder.ends_with("tests");
    file.ancestors().skip(1).filter(is_named).last().map(Path::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::files;

    fn found(names: &[&str]) -> Option<String> {
        let folder = tempfile::tempdir().unwrap();
        for name in names {
            let text = if name.contains("script") { "print(1)" } else { "def test_a(): pass" };
            files::create(&folder.path().join(name), text).unwrap();
        }
        paths(folder.path()).map(|paths| paths.join(" "))
    }

    #[test]
    fn only_the_projects_own_tests_are_found() {
        let others = ["third_party/x/tests/test_a.py", "test_script.py"];
        assert_eq!(found(&others), None);
        let own = ["tests/unit/test_a.py", "pkg/test/b_test.py", "test.py", "examples/test_c.py"];
        assert_eq!(found(&[&own[..], &others].concat()).unwrap(), "pkg/test test.py tests");
        assert_eq!(found(&["examples/test_c.py"]).unwrap(), "examples/test_c.py");
    }
}
