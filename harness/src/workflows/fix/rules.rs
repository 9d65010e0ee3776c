//! Applies the rules of `rules.toml` where a compiler's messages point.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use kernel_matrix_cells::results::Diagnostic;
use lazy_regex::{Regex, regex};
use serde::{Deserialize, Deserializer, de::Error};

use super::source::{Source, Splice};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub name: String,
    pub explanation: String,
    #[serde(deserialize_with = "pattern")]
    when: Regex,
    scope: Scope,
    #[serde(default, rename = "edit")]
    edits: Vec<Edit>,
    /// From a header to a pattern of the names that it declares.
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// Required, so that no rule goes untested.
    #[cfg_attr(not(test), expect(dead_code))]
    example: toml::Table,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Scope {
    Statement,
    File,
    Build,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Edit {
    #[serde(deserialize_with = "pattern")]
    find: Regex,
    replace: String,
    prelude: Option<String>,
    /// Text whose presence in the file shows that the edit has been made.
    unless: Option<String>,
}

fn pattern<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Regex, D::Error> {
    Regex::new(&String::deserialize(deserializer)?).map_err(D::Error::custom)
}

fn rules() -> &'static [Rule] {
    #[derive(Deserialize)]
    struct File {
        rule: Vec<Rule>,
    }
    static RULES: LazyLock<File> =
        LazyLock::new(|| toml::from_str(include_str!("rules.toml")).expect("rules.toml is valid"));
    &RULES.rule
}

/// The subject's sources and build files, by their path from its root.
pub(super) struct Tree {
    pub(super) sources: BTreeMap<PathBuf, Source>,
    pub(super) build_files: Vec<PathBuf>,
}

type Place = (PathBuf, Range<usize>);

impl Tree {
    /// Makes every edit that `diagnostics` call for, and returns the rules that made one or that
    /// only explain.
    pub(super) fn fix(&mut self, diagnostics: &[&Diagnostic]) -> Vec<&'static Rule> {
        let matching = |rule: &Rule| -> Vec<&Diagnostic> {
            diagnostics.iter().copied().filter(|d| rule.when.is_match(&d.message)).collect()
        };
        let mut used = BTreeSet::new();
        let mut preludes = BTreeSet::new();

        // Messages give lines of the files as they are, so edits that need a line go in at once.
        let mut splices: BTreeMap<PathBuf, Vec<Splice>> = BTreeMap::new();
        for (index, rule) in
            rules().iter().enumerate().filter(|(_, rule)| rule.scope == Scope::Statement)
        {
            for (file, range) in matching(rule).into_iter().flat_map(|d| self.statement_places(d)) {
                for edit in &rule.edits {
                    let found =
                        self.sources[&file].replacements(range.clone(), &edit.find, &edit.replace);
                    used.extend(found.first().map(|_| index));
                    splices.entry(file.clone()).or_default().extend(found);
                }
            }
        }
        let mut wide = Vec::new();
        for (index, rule) in
            rules().iter().enumerate().filter(|(_, rule)| rule.scope != Scope::Statement)
        {
            for diagnostic in matching(rule) {
                if rule.edits.is_empty() && rule.headers.is_empty() {
                    used.insert(index);
                }
                let places = self.statement_places(diagnostic);
                if let Some(((file, _), header)) = places.first().zip(rule.header_for(diagnostic)) {
                    preludes.insert((file.clone(), format!("#include {header}"), index));
                }
                let files = match rule.scope {
                    Scope::Build => self.build_files.clone(),
                    _ => places.into_iter().map(|(file, _)| file).collect(),
                };
                wide.extend(files.into_iter().map(|file| (index, file)));
            }
        }
        for (file, splices) in splices {
            self.change(&file, |_| splices);
        }

        for (index, file) in wide.into_iter().collect::<BTreeSet<_>>() {
            for edit in &rules()[index].edits {
                let changed = self.change(&file, |source| match &edit.unless {
                    Some(text) if source.contains(text) => Vec::new(),
                    _ => source.replacements(source.whole(), &edit.find, &edit.replace),
                });
                if changed {
                    used.insert(index);
                    preludes.extend(edit.prelude.clone().map(|text| (file.clone(), text, index)));
                }
            }
        }
        // Each goes in at the same place, so the last in comes first.
        for (file, text, index) in preludes.into_iter().rev() {
            if self.change(&file, |source| source.prelude(&text).into_iter().collect()) {
                used.insert(index);
            }
        }
        used.into_iter().map(|index| &rules()[index]).collect()
    }

    fn change(&mut self, file: &Path, splices: impl FnOnce(&Source) -> Vec<Splice>) -> bool {
        let Some(source) = self.sources.get_mut(file) else { return false };
        let splices = splices(source);
        let changed = !splices.is_empty();
        source.apply(splices);
        changed
    }

    /// The statement that a message points at, then the definitions of the macros that it uses,
    /// in its own file and the subject's headers that this includes.
    fn statement_places(&self, diagnostic: &Diagnostic) -> Vec<Place> {
        let found =
            diagnostic.own_file().and_then(|file| self.sources.get_key_value(Path::new(file)));
        let (Some((file, source)), Some(line)) = (found, diagnostic.line) else {
            return Vec::new();
        };

        let mut visible = vec![file];
        let mut next = 0;
        while let Some(file) = visible.get(next) {
            let names: Vec<_> = self.sources[*file].includes().collect();
            let included =
                self.sources.keys().filter(|other| names.iter().any(|name| other.ends_with(name)));
            visible.extend(included.filter(|other| !visible.contains(other)).collect::<Vec<_>>());
            next += 1;
        }
        let macros = visible.into_iter().flat_map(|file| {
            self.sources[file]
                .macros()
                .into_iter()
                .map(move |(name, range)| (name, (file.clone(), range)))
        });
        let macros: Vec<_> = macros.collect();

        let mut places = vec![(file.clone(), source.statement(line))];
        let mut next = 0;
        while let Some((file, range)) = places.get(next) {
            let identifiers: BTreeSet<_> = self.sources[file].identifiers(range.clone()).collect();
            let called = macros
                .iter()
                .filter(|(name, place)| identifiers.contains(name) && !places.contains(place));
            places.extend(called.map(|(_, place)| place.clone()).collect::<Vec<_>>());
            next += 1;
        }
        places
    }
}

impl Rule {
    /// The header that declares a name which the message says is missing.
    fn header_for(&self, diagnostic: &Diagnostic) -> Option<&str> {
        let complaint = diagnostic.message.split("; did you mean").next()?;
        let quoted = regex!(r#"["']([^"']*)["']"#).captures_iter(complaint);
        let quoted: Vec<_> =
            quoted.map(|name| name[1].trim_start_matches("std::").to_owned()).collect();
        // `cub::sort` and `Widget::find` are not the standard library's.
        if regex!(r"member|in namespace").is_match(complaint)
            && !quoted.iter().any(|name| name == "std")
        {
            return None;
        }
        let declares = |names: &str| {
            let pattern = Regex::new(&format!(r"^({names})($|[< ])"));
            pattern.is_ok_and(|pattern| quoted.iter().any(|name| pattern.is_match(name)))
        };
        self.headers.iter().find(|(_, names)| declares(names)).map(|(header, _)| header.as_str())
    }
}

#[cfg(test)]
mod tests {
    use kernel_matrix_cells::results::Severity;

    use super::*;

    #[test]
    fn each_rule_mends_its_example_and_then_rests() {
        for rule in rules() {
            let text =
                |key: &str| rule.example.get(key).and_then(toml::Value::as_str).unwrap_or("");
            let is_cxx = rule.scope != Scope::Build;
            let file = PathBuf::from(if is_cxx { "a.cu" } else { "setup.py" });
            let mut tree = Tree {
                sources: [(file.clone(), Source::new(text("before").into(), is_cxx))].into(),
                build_files: vec!["setup.py".into()],
            };
            let mut diagnostic = Diagnostic::new(Severity::Error, text("message"));
            diagnostic.file = Some("a.cu".to_owned());
            diagnostic.line =
                rule.example.get("line").and_then(|line| line.as_integer()?.try_into().ok());

            let used: Vec<_> = tree.fix(&[&diagnostic]).iter().map(|rule| &rule.name).collect();
            assert_eq!(used, [&rule.name]);
            assert_eq!(
                String::from_utf8_lossy(&tree.sources[&file].bytes),
                text("after"),
                "{}",
                rule.name
            );
            tree.fix(&[&diagnostic]);
            assert_eq!(
                String::from_utf8_lossy(&tree.sources[&file].bytes),
                text("after"),
                "{} again",
                rule.name
            );
        }
    }
}
