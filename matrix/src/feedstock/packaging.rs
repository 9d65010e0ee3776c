//! What conda's tools make of an output once its script has run, and how they check that.

use super::{Requirement, jinja::folders};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Packaging {
    /// Whether conda-build reads the recipe, and not rattler-build.
    pub is_conda_build: bool,
    pub build_number: u64,
    /// Where the recipe leaves the string or its hash to the tool, a fixed one stands for that.
    pub build_string: String,
    pub is_noarch: bool,
    /// Whether its modules suit any Python, as those of an abi3 or a noarch package do.
    pub suits_any_python: bool,
    /// Globs of the new files that the package takes. With none, it takes all.
    pub files: Vec<String>,
    pub excluded_files: Vec<String>,
    /// Globs of the files that count as new although `host` had them.
    pub always_included_files: Vec<String>,
    /// The folders below `$PREFIX` that its binaries search. With none, that is `lib`.
    pub run_paths: Vec<String>,
    pub prefix_detection: PrefixDetection,
    pub edits: Vec<Edit>,
    /// Whether the files of the build that it inherits are left out, as in a `meta.yaml` without `files`.
    pub omits_inherited: bool,
    /// A `pin_subpackage` is only the name of that output here.
    pub run: Vec<Requirement>,
    /// The names in `run` with `pin_compatible`, which keep the release that `host` has.
    pub compatible: Vec<String>,
    /// What this output adds to the `run` of those that have it in `host`.
    pub run_exports: Vec<Requirement>,
    /// The names not to take from any package's run exports.
    pub ignored_exports: Vec<String>,
    /// The packages whose run exports are not taken.
    pub ignored_exporters: Vec<String>,
    /// Files, folders or globs, in the work folder or else in the recipe's.
    pub license_files: Vec<String>,
    /// The globs of the libraries that may be missing, if overlinking is an error.
    pub overlinking: Option<Vec<String>>,
    /// Whether a library that `host` exports, and that no binary links, is an error.
    pub refuses_overdepending: bool,
    /// Each as `name = module:function`.
    pub entry_points: Vec<String>,
    pub tests: Vec<RecipeTest>,
    /// Those of the script's variables that the tests have too.
    pub test_variables: Vec<(String, String)>,
}

impl Packaging {
    /// Makes it an abi3 package, which is not bound to the Python that it was built with.
    pub(super) fn for_any_python(&mut self) {
        self.suits_any_python = true;
        self.ignored_exporters.push("python".to_owned());
    }

    /// What of this counts for a build that only other outputs are made from.
    pub(super) fn without_package(self) -> Self {
        let Self { is_conda_build, build_number, build_string, .. } = self;
        Self { is_conda_build, build_number, build_string, ..Self::default() }
    }
}

/// The recipe's exceptions to the rule that a file's `$PREFIX` is replaced when it is installed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PrefixDetection {
    /// Globs of the files that keep it.
    pub ignored: Vec<String>,
    /// Globs of the files that count as binaries, whatever they hold.
    pub binaries: Vec<String>,
    pub ignores_other_binaries: bool,
    /// If these globs name any file, the other binaries keep it, or the other text files.
    pub only_binaries: Vec<String>,
    pub only_texts: Vec<String>,
}

/// A regular expression that is replaced in a package's text files.
#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    /// Globs of whole paths, as rattler-build matches them: `bin/*` names nothing.
    pub files: Vec<String>,
    pub pattern: String,
    pub replacement: String,
}

impl Edit {
    /// The folder in which a package's files are taken to be.
    pub const ROOT: &str = "/package";
}

/// One test of a package.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RecipeTest {
    /// Such as `import tiny`, or `script 2`.
    pub name: String,
    pub kind: TestKind,
    /// Tests of one section share an environment, if they require the same. A `meta.yaml` has one.
    pub section: usize,
    /// What its environment has beside the package.
    pub requires: Vec<Requirement>,
    /// What it has in a build prefix of its own.
    pub build: Vec<Requirement>,
    /// Globs that are copied to its folder from the work folder.
    pub source_files: Vec<String>,
    /// Those that are copied from the recipe's folder.
    pub recipe_files: Vec<String>,
}

impl RecipeTest {
    pub(super) fn needs(&self) -> impl Iterator<Item = &Requirement> {
        self.requires.iter().chain(&self.build)
    }

    /// A script with the environment and the files of this test.
    pub(super) fn script(&self, name: &str, script: &str) -> Self {
        // A test has folders of its own, which are in its variables.
        let named = |script: String, (name, folder): (String, String)| {
            script.replace(&folder, &format!("${{{name}}}"))
        };
        let kind = TestKind::Script(folders().fold(script.to_owned(), named));
        Self { name: name.to_owned(), kind, ..self.clone() }
    }

    pub(super) fn import(&self, module: &str) -> Self {
        let statement = format!("import {module}");
        self.script(&statement, &format!("python -c '{}'", statement.replace('\'', r"'\''")))
    }

    pub(super) fn not_run(name: &str, why: &str) -> Self {
        Self { name: name.to_owned(), kind: TestKind::NotRun(why.to_owned()), ..Self::default() }
    }

    pub(super) fn downstream(package: &str) -> Self {
        Self::not_run(&format!("downstream {package}"), "the tests of other packages are not run")
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum TestKind {
    /// For bash, which stops at the first failure. Imports and `pip check` are such too.
    Script(String),
    /// Globs below `$PREFIX`, in which `*` also matches `/` and `{a,b}` either. The package must
    /// have a file for each of `present`, and none of `absent`. If it `is_strict`, it has no others.
    Contents { present: Vec<String>, absent: Vec<String>, is_strict: bool },
    /// Why it is not run, as for a test of a package downstream.
    NotRun(String),
}

impl Default for TestKind {
    fn default() -> Self {
        Self::Script(String::new())
    }
}
