//! What conda-build does with an output of a `meta.yaml` after its script.

use super::{Recipe, requirement, requirements};
use crate::{
    Axis, InputError,
    feedstock::{
        Edit, Output, Packaging, PrefixDetection, RecipeTest, Requirement,
        jinja::{COMPATIBLE, HASH, placeholder},
        yaml::Node,
    },
};

impl Recipe<'_> {
    pub(super) fn packaging(
        &self,
        section: &Node,
        output: &Output,
    ) -> Result<Packaging, InputError> {
        // An output has the top level's `build` and `about` only if it has none of its own.
        let own_or_top = |key: &str| match section.get(key) {
            Node::Null => self.top.get(key),
            own => own,
        };
        let build = own_or_top("build");
        let number = section.first_text(&["build/number", "number"]);
        let number = number.or(self.top.first_text(&["build/number"])).unwrap_or("0".to_owned());
        let build_number = (number.parse())
            .map_err(|_| InputError(format!("the build number `{number}` is no whole number")))?;
        let noarch = section.get("noarch").text().or(build.get("noarch").text());
        let python = match (noarch, self.variant.pin(Axis::Python)) {
            (Some("python"), _) => "py".to_owned(),
            (None, Some(pin)) if !output.requirements(Axis::Python).is_empty() => {
                format!("py{}", pin.truncated(2)).replace('.', "")
            }
            _ => String::new(),
        };
        let string = section.get("string").text().or(build.get("string").text());

        let run = requirements(section, "run");
        let compatible = run.texts("run")?;
        let compatible = compatible.iter().filter_map(|text| text.strip_prefix(COMPATIBLE));
        let exports = match section.get("build/run_exports") {
            Node::Null => section.get("run_exports"),
            exports => exports,
        };
        let exports = match exports {
            Node::Map(_) => {
                [specs(exports.get("weak"), "weak")?, specs(exports.get("strong"), "strong")?]
                    .concat()
            }
            list => specs(list, "run_exports")?,
        };
        let names = |key: &str| -> Result<_, InputError> {
            Ok(specs(build.get(key), key)?.into_iter().map(|spec| spec.name).collect())
        };
        let files = match section.get("files") {
            lists @ Node::Map(_) => lists.get("include"),
            list => list,
        };
        let is_strict = match build.get("error_overlinking") {
            Node::Null => self.feedstock.refuses_overlinking(),
            own => own.is_true(),
        };
        let list = |key: &str| build.get(key).texts(key);
        let allowed = [list("missing_dso_allowlist")?, list("missing_dso_whitelist")?].concat();
        let entry_points = match section.get("entry_points") {
            Node::Null => section.get("build/entry_points"),
            own => own,
        };
        let mut license_files = own_or_top("about").get("license_file").texts("license_file")?;
        license_files.retain(|file| !file.is_empty());
        let mut packaging = Packaging {
            is_conda_build: true,
            build_number,
            build_string: string.map_or(format!("{python}h{HASH}_{number}"), str::to_owned),
            is_noarch: noarch.is_some(),
            suits_any_python: noarch.is_some(),
            always_included_files: list("always_include_files")?,
            run_paths: list("rpaths")?,
            prefix_detection: prefix_detection(build)?,
            edits: edits(),
            files: files.texts("files")?,
            excluded_files: section.get("files/exclude").texts("exclude")?,
            run: specs(run, "run")?,
            compatible: compatible.map(|text| Requirement::parse(text).name).collect(),
            run_exports: exports,
            ignored_exports: names("ignore_run_exports")?,
            ignored_exporters: names("ignore_run_exports_from")?,
            license_files,
            overlinking: if is_strict { Some(allowed) } else { None },
            entry_points: entry_points.texts("entry_points")?,
            tests: self.tests(section.get("test"), &output.name)?,
            ..Packaging::default()
        };
        if noarch.is_none() && build.get("python_version_independent").is_true() {
            packaging.for_any_python();
        }
        Ok(packaging)
    }

    /// In conda-build's order: `run_test.py`, the imports, and then the shell's part.
    fn tests(&self, test: &Node, package: &str) -> Result<Vec<RecipeTest>, InputError> {
        let common = RecipeTest {
            requires: specs(test.get("requires"), "requires")?,
            source_files: test.get("source_files").texts("source_files")?,
            recipe_files: test.get("files").texts("files")?,
            ..RecipeTest::default()
        };
        let mut files = test.get("script").texts("script")?;
        if files.is_empty() && package == self.name {
            files.extend(["py", "pl", "lua", "r", "sh"].map(|end| format!("run_test.{end}")));
            files.retain(|file| self.feedstock.recipe_folder().join(file).is_file());
        }

        let (mut tests, mut commands, mut needs_python) = (Vec::new(), Vec::new(), false);
        for file in files {
            let text = self.feedstock.read_file(&file)?;
            if file.ends_with(".sh") {
                commands.push(text);
            } else if file.ends_with(".py") {
                let mut test = common.script(&file, &format!("python -s '{file}'"));
                test.recipe_files.push(file);
                tests.push(test);
                needs_python = true;
            } else if !file.ends_with(".bat") {
                tests.push(RecipeTest::not_run(&file, "only tests for bash and Python are run"));
            }
        }
        let is_python = !["r-", "lua-", "perl-"].iter().any(|start| package.starts_with(start));
        for import in test.get("imports").items() {
            match import.text() {
                Some(module) if is_python => {
                    tests.push(common.import(module));
                    needs_python = true;
                }
                None if *import == Node::Null => {}
                _ => tests.push(RecipeTest::not_run("imports", "they are not Python's")),
            }
        }
        commands.extend(test.get("commands").texts("commands")?);
        if !commands.is_empty() {
            tests.push(common.script("commands", &commands.join("\n")));
        }
        if needs_python {
            tests.iter_mut().for_each(|test| test.requires.push(Requirement::named("python")));
        }
        let downstreams = test.get("downstreams").texts("downstreams")?;
        tests.extend(downstreams.iter().map(|name| RecipeTest::downstream(name)));
        Ok(tests)
    }
}

fn prefix_detection(build: &Node) -> Result<PrefixDetection, InputError> {
    let list = |key: &str| build.get(key).texts(key);
    let (detects, binaries) =
        (build.get("detect_binary_files_with_prefix"), list("binary_has_prefix_files")?);
    let ignored = match build.get("ignore_prefix_files") {
        all if all.is_true() => vec!["**".to_owned()],
        Node::Text { text, .. } if !["false", "no", "off"].contains(&&*text.to_lowercase()) => {
            return Err(InputError::new("`ignore_prefix_files` must be true, false or a list"));
        }
        Node::List(_) => list("ignore_prefix_files")?,
        _ => Vec::new(),
    };
    let (ignores_other_binaries, only_binaries) = match detects {
        Node::Null => (false, binaries.clone()),
        said => (!said.is_true(), Vec::new()),
    };
    let only_texts = list("has_prefix_files")?;
    Ok(PrefixDetection { ignored, binaries, ignores_other_binaries, only_binaries, only_texts })
}

/// conda-build points Python scripts at the prefix, and knows an old placeholder for that.
fn edits() -> Vec<Edit> {
    let edit = |files: &str, pattern: &str, replacement| Edit {
        files: vec![format!("{}/{files}", Edit::ROOT)],
        pattern: pattern.to_owned(),
        replacement,
    };
    let prefix = placeholder("PREFIX");
    vec![
        edit("bin", r"(?m)\A#!.*/pythonw?([ \t\r].*)?$", format!("#!{prefix}/bin/python")),
        edit("**", "/opt/anaconda1anaconda2anaconda3", prefix),
    ]
}

/// A list of requirements that takes no pins.
fn specs(list: &Node, key: &str) -> Result<Vec<Requirement>, InputError> {
    let texts = list.texts(key)?;
    texts.iter().filter(|text| !text.trim().is_empty()).map(|text| requirement(text)).collect()
}
