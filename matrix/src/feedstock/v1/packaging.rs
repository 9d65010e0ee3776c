//! What rattler-build does with an output after its script.

use rattler_build_recipe::{
    Stage1Recipe,
    stage1::{
        AllOrGlobVec, Build, Dependency, GlobWithSource, Requirements, TestType,
        tests::{CommandsTest, PackageContentsTest, PythonTest, PythonVersion},
    },
};
use rattler_conda_types::PackageName;

use super::output::{Reader, requirement};
use crate::{
    InputError,
    feedstock::{Edit, Packaging, PrefixDetection, RecipeTest, Requirement, TestKind, placeholder},
};

impl Reader<'_> {
    pub(super) fn packaging(&self, recipe: &Stage1Recipe) -> Result<Packaging, InputError> {
        let (build, requirements) = (&recipe.build, &recipe.requirements);
        let is_noarch = build.noarch.is_some_and(|kind| !kind.is_none());
        let (files, excluded_files) = match &build.files {
            None => Default::default(),
            Some(globs) if globs.is_empty() => (Vec::new(), vec!["**".to_owned()]),
            Some(globs) => (texts(globs.include_globs()), texts(globs.exclude_globs())),
        };
        let compatible =
            requirements.run.iter().filter(|d| matches!(d, Dependency::PinCompatible(_)));
        let exports = requirements.run_exports.weak.iter().chain(&requirements.run_exports.strong);
        let licenses = recipe.about.license_file.iter().flat_map(|files| files.entries());
        let linking = &build.dynamic_linking;
        let allowed = texts(linking.missing_dso_allowlist.include_globs());
        let mut tests = Vec::new();
        for (index, test) in recipe.tests.iter().enumerate() {
            let name = |kind: &str| format!("{kind} {}", index + 1);
            let other = |language| {
                RecipeTest::not_run(&name(language), "only tests for bash and Python are run")
            };
            let first = tests.len();
            match test {
                TestType::Python { python } => tests.extend(python_tests(python)),
                TestType::Commands(test) => tests.push(self.script_test(&name("script"), test)?),
                TestType::PackageContents { package_contents } => {
                    tests.push(contents_test(&name("package contents"), package_contents))
                }
                TestType::Downstream(test) => tests.push(RecipeTest::downstream(&test.downstream)),
                TestType::Perl { .. } => tests.push(other("perl")),
                TestType::R { .. } => tests.push(other("r")),
                TestType::Ruby { .. } => tests.push(other("ruby")),
            }
            tests[first..].iter_mut().for_each(|test| test.section = index);
        }
        let mut packaging = Packaging {
            build_number: build.number.unwrap_or(0),
            build_string: build.string.as_str().unwrap_or_default().to_owned(),
            is_noarch,
            suits_any_python: is_noarch,
            always_included_files: texts(build.always_include_files.include_globs()),
            run_paths: linking.rpaths.to_vec(),
            prefix_detection: prefix_detection(build),
            edits: edits(build),
            files,
            excluded_files,
            run: requirements.run.iter().map(requirement).collect(),
            compatible: compatible.map(|pin| requirement(pin).name).collect(),
            run_exports: exports.map(requirement).collect(),
            license_files: licenses.map(|file| license_file(file.source())).collect(),
            overlinking: if linking.overlinking_behavior.is_ignore() {
                None
            } else {
                Some(allowed)
            },
            refuses_overdepending: !linking.overdepending_behavior.is_ignore(),
            entry_points: build.python.entry_points.iter().map(ToString::to_string).collect(),
            tests,
            ..ignored(requirements)
        };
        if !is_noarch && build.python.version_independent {
            packaging.for_any_python();
        }
        Ok(packaging)
    }

    fn script_test(&self, name: &str, test: &CommandsTest) -> Result<RecipeTest, InputError> {
        let script = match self.script(&test.script)? {
            Ok(script) => script,
            Err(why) => return Ok(RecipeTest::not_run(name, &why)),
        };
        let export = |(name, value): (&String, &String)| {
            format!("export {name}=\"{}\"\n", value.replace('"', "\\\""))
        };
        let exports = String::from_iter(test.script.env.iter().map(export));
        let common = RecipeTest {
            requires: test.requirements.run.iter().map(requirement).collect(),
            build: test.requirements.build.iter().map(requirement).collect(),
            source_files: texts(test.files.source.include_globs()),
            recipe_files: texts(test.files.recipe.include_globs()),
            ..RecipeTest::default()
        };
        Ok(common.script(name, &(exports + &script)))
    }
}

/// Only the run exports that a build does not take.
pub(super) fn ignored(requirements: &Requirements) -> Packaging {
    let names =
        |names: &[PackageName]| names.iter().map(|name| name.as_normalized().to_owned()).collect();
    Packaging {
        ignored_exports: names(&requirements.ignore_run_exports.by_name),
        ignored_exporters: names(&requirements.ignore_run_exports.from_package),
        ..Packaging::default()
    }
}

fn prefix_detection(build: &Build) -> PrefixDetection {
    let rules = &build.prefix_detection;
    let mut ignored = match &rules.ignore {
        AllOrGlobVec::All(all) => Vec::from_iter(all.then(|| "**".to_owned())),
        AllOrGlobVec::SpecificPaths(globs) => texts(globs.include_globs()),
    };
    let mut binaries = texts(rules.force_file_type.binary.include_globs());
    let ignores_other_binaries = rules.ignore_binary_files;
    if ignores_other_binaries {
        ignored.append(&mut binaries);
    }
    PrefixDetection { ignored, binaries, ignores_other_binaries, ..PrefixDetection::default() }
}

fn edits(build: &Build) -> Vec<Edit> {
    let edits = build.post_process.iter().map(|step| Edit {
        files: texts(step.files.include_globs()),
        pattern: step.regex.to_string(),
        replacement: step.replacement.clone(),
    });
    edits.collect()
}

fn texts(globs: &[GlobWithSource]) -> Vec<String> {
    globs.iter().map(|glob| glob.source().trim_start_matches("./").to_owned()).collect()
}

fn license_file(glob: &str) -> String {
    let glob = glob.replace("${{ SRC_DIR }}/", "").replace("${{ RECIPE_DIR }}/", "");
    let folders = ["PREFIX", "BUILD_PREFIX"].into_iter();
    folders.fold(glob, |glob, name| glob.replace(&format!("${{{{ {name} }}}}"), &placeholder(name)))
}

fn python_tests(test: &PythonTest) -> Vec<RecipeTest> {
    let versions = match &test.python_version {
        PythonVersion::None => vec![None],
        PythonVersion::Single(version) => vec![Some(version)],
        PythonVersion::Multiple(versions) => versions.iter().map(Some).collect(),
    };
    let mut tests = Vec::new();
    for version in &versions {
        let mut common = RecipeTest::default();
        common
            .requires
            .extend(version.map(|version| Requirement::parse(&format!("python={version}"))));
        let mut own = Vec::new();
        if test.pip_check {
            common.requires.push(Requirement::named("pip"));
            own.push(common.script("pip check", "pip check"));
        }
        own.splice(..0, test.imports.iter().map(|module| common.import(module)));
        if let (Some(version), 2..) = (version, versions.len()) {
            own.iter_mut().for_each(|test| test.name += &format!(" (Python {version})"));
        }
        tests.extend(own);
    }
    tests
}

type ToGlob = fn(&str) -> String;

fn contents_test(name: &str, test: &PackageContentsTest) -> RecipeTest {
    let library = |name: &str| {
        if name.ends_with(".so") || name.contains(".so.") || name.ends_with(".a") {
            return format!("lib/{name}");
        }
        format!("lib/{{lib{name}.so,lib{name}.so.*,{name}.so,{name}.so.*}}")
    };
    let module = |name: &str| {
        if name.contains('/') {
            return format!("lib/python*/site-packages/{name}");
        }
        format!("lib/python*/site-packages/{}{{.py,/__init__.py}}", name.replace('.', "/"))
    };
    let sections: [(_, ToGlob); 5] = [
        (&test.files, str::to_owned),
        (&test.include, |name| format!("include/{name}")),
        (&test.bin, |name| format!("bin/{name}")),
        (&test.lib, library),
        (&test.site_packages, module),
    ];
    let (mut present, mut absent) = (Vec::new(), Vec::new());
    for (section, glob) in sections {
        present.extend(section.exists.include_globs().iter().map(|name| glob(name.source())));
        absent.extend(section.not_exists.include_globs().iter().map(|name| glob(name.source())));
    }
    let kind = TestKind::Contents { present, absent, is_strict: test.strict };
    RecipeTest { name: name.to_owned(), kind, ..RecipeTest::default() }
}
