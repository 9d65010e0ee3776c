//! `meta.yaml`: selectors apply first, then Jinja, and only then is it YAML.

mod packaging;

use super::{
    Feedstock, Origin, Output, Requirement, Source, Variant,
    folder::Rendered,
    jinja::{Dialect, Jinja, bare_selector},
    output::{for_bash, pinned},
    yaml::Node,
};
use crate::InputError;

/// The packages that `variant` does not skip.
pub(super) fn render(feedstock: &Feedstock, variant: &Variant) -> Result<Rendered, InputError> {
    let selectors = Jinja::new(Dialect::Selector, variant, &[]);
    let selected = selectors.select_lines(&feedstock.text)?;
    let mut jinja = Jinja::new(Dialect::Meta, variant, &[]);
    let parse = |jinja: &Jinja| {
        let rendered = jinja.render(&selected, 1)?;
        Node::parse(&rendered).map_err(|error| InputError(format!("once rendered, {error}")))
    };
    // A recipe may name its own package, which is known only after a first pass.
    let own = [
        ("PKG_NAME", "package/name"),
        ("PKG_VERSION", "package/version"),
        ("PKG_BUILDNUM", "build/number"),
    ];
    own.iter().for_each(|(name, _)| jinja.define(name, "0".into()));
    let first = parse(&jinja)?;
    for (name, key) in own {
        jinja.define(name, first.get(key).text().unwrap_or("0").into());
    }
    let top = parse(&jinja)?;
    let name = top
        .first_text(&["package/name"])
        .ok_or_else(|| InputError::new("it has no package name"))?;
    let mut rendered = Rendered::default();
    if !top.get("build/skip").is_true() {
        rendered.outputs = Recipe { feedstock, variant, top: &top, name }.outputs()?;
        let listed = top.get("outputs").items().iter().filter_map(|o| o.first_text(&["name"]));
        let made = rendered.outputs.iter().map(|output| output.name.clone());
        jinja.define_outputs(listed.chain(made).collect());
        jinja.render(&selected, 1)?;
        rendered.notes.extend(bare_selector(&feedstock.text).map(|line| {
            format!("conda-build takes the brackets that end line {line} of meta.yaml for a selector; they were read as YAML")
        }));
        rendered.notes.extend(selectors.unknown_names().iter().map(|name| {
            format!("a condition in the recipe names `{name}`, which no variant file defines; it was taken as false")
        }));
    }
    Ok(rendered)
}

struct Recipe<'a> {
    feedstock: &'a Feedstock,
    variant: &'a Variant,
    top: &'a Node,
    name: String,
}

impl Recipe<'_> {
    /// The top level builds first. Each output then starts from the files that it installed.
    fn outputs(&self) -> Result<Vec<Output>, InputError> {
        let listed = self.top.get("outputs").items();
        let name_of = |section: &Node| section.first_text(&["name"]).unwrap_or(self.name.clone());
        let namesake = listed.iter().find(|section| name_of(section) == self.name);
        // The top level and the output of its name are one, and that output's keys count.
        let top = namesake.map_or(self.top.clone(), |namesake| merged(self.top, namesake));
        let package = self.top_level(&top)?;
        let mut first = package.clone();
        first.packaging = first.packaging.without_package();
        let first = Some(Box::new(first)).filter(|first| !first.script.trim().is_empty());

        let mut outputs = Vec::new();
        for section in listed.iter().filter(|section| !section.get("build/skip").is_true()) {
            let name = name_of(section);
            // The top level has run a `script` that both have.
            let has_script = *section.get("build/script") != Node::Null
                && *self.top.get("build/script") == Node::Null;
            let is_bare = !has_script
                && ["script", "files"].iter().all(|key| *section.get(key) == Node::Null);
            if name == self.name && is_bare {
                outputs.push(package.clone());
                continue;
            }
            let section = if name == self.name { &merged(self.top, section) } else { section };
            let mut output = self.read(section, &name)?;
            if let Some(file) = section.get("script").text() {
                let interpreter = section.get("script_interpreter").text();
                self.read_script(file, interpreter, &mut output)?;
            } else if name == self.name && !has_script {
                output.script.clear();
            }
            output.inherits.clone_from(&first);
            // Without a list of files, a package has only what its own script adds.
            output.packaging.omits_inherited =
                output.packaging.files.is_empty() && (name != self.name || !has_script);
            outputs.push(output);
        }
        let names_an_output = |need: &Requirement| listed.iter().any(|o| name_of(o) == need.name);
        if listed.is_empty()
            || (namesake.is_none() && package.packaging.run.iter().any(names_an_output))
        {
            outputs.push(package);
        }
        Ok(outputs)
    }

    fn top_level(&self, section: &Node) -> Result<Output, InputError> {
        let mut output = self.read(section, &self.name)?;
        if *self.top.get("build/script") == Node::Null {
            output.script.clear();
        }
        if !self.feedstock.recipe_folder().join("build.sh").is_file() {
            return Ok(output);
        }
        if output.script.is_empty() {
            self.read_script("build.sh", None, &mut output)?;
        } else {
            output.obstacle =
                Some("conda-build refuses a recipe with both build.sh and a `script`".into());
        }
        Ok(output)
    }

    fn read(&self, section: &Node, name: &str) -> Result<Output, InputError> {
        let version =
            section.first_text(&["version"]).or(self.top.first_text(&["package/version"]));
        let is_refused = |c| "=@#$%^&*:;\"'\\|<>?/ -".contains(c);
        if let Some(version) = version.as_ref().filter(|version| version.contains(is_refused)) {
            let why = "has a character that conda-build refuses, such as `-`";
            return Err(InputError(format!("the version `{version}` {why}")));
        }
        if name != name.to_lowercase() {
            return Err(InputError(format!("conda-build wants the name `{name}` in lower case")));
        }
        let sources = self.top.get("source").items().iter().filter(|s| !s.entries().is_empty());
        let mut output = Output {
            name: name.to_owned(),
            version: version.unwrap_or_default(),
            sources: sources.map(source).collect::<Result<_, _>>()?,
            script: section.get("build/script").texts("script")?.join("\n"),
            build: self.pinned(requirements(section, "build"), "build")?,
            host: self.pinned(requirements(section, "host"), "host")?,
            ..Output::default()
        };
        // A name alone passes a variable of the CI job on, and none is set there.
        for entry in section.get("build/script_env").texts("script_env")? {
            if let Some((name, value)) = entry.split_once('=') {
                output.variables.push((name.trim().to_owned(), value.to_owned()));
            }
        }
        if self.variant.is_for_target() {
            output.packaging = self.packaging(section, &output)?;
        }
        Ok(output)
    }

    fn read_script(
        &self,
        file: &str,
        interpreter: Option<&str>,
        output: &mut Output,
    ) -> Result<(), InputError> {
        if !self.variant.is_for_target() {
            return Ok(());
        }
        let text = self.feedstock.read_file(file)?;
        let extension = file.rsplit('.').next().unwrap_or(file);
        output.set_script(for_bash(interpreter.unwrap_or(extension), text));
        Ok(())
    }

    fn pinned(&self, list: &Node, key: &str) -> Result<Vec<Requirement>, InputError> {
        let read = |text: &String| match text.trim() {
            bare if !bare.contains([' ', '=', '<', '>', '!', '~', '[']) => {
                pinned(requirement(bare)?, self.variant)
            }
            other => requirement(other),
        };
        list.texts(key)?.iter().filter(|text| !text.trim().is_empty()).map(read).collect()
    }
}

/// An output may have one list, which is both `host` and `run`.
fn requirements<'a>(section: &'a Node, key: &str) -> &'a Node {
    match section.get("requirements") {
        list @ Node::List(_) if key != "build" => list,
        lists => lists.get(key),
    }
}

fn requirement(text: &str) -> Result<Requirement, InputError> {
    let (name, constraint) = text.trim().split_once(' ').unwrap_or((text.trim(), ""));
    Requirement::with_series(name, constraint.trim())
}

/// `output` with the keys of the top level that it lacks.
fn merged(top: &Node, output: &Node) -> Node {
    let mut entries = output.entries().to_vec();
    for key in ["requirements", "build", "about"] {
        let own = match output.get(key) {
            list @ Node::List(_) => {
                vec![("host".to_owned(), list.clone()), ("run".to_owned(), list.clone())]
            }
            map => map.entries().to_vec(),
        };
        // Of two equal keys, `get` takes the first.
        let both = own.into_iter().chain(top.get(key).entries().iter().cloned());
        entries.insert(0, (key.to_owned(), Node::Map(both.collect())));
    }
    entries.push(("test".to_owned(), top.get("test").clone()));
    Node::Map(entries)
}

fn source(node: &Node) -> Result<Source, InputError> {
    let mirrors = node.get("url").texts("url")?;
    let origin = if !mirrors.is_empty() {
        let digest = |kind| Some((kind, node.get(kind).text()?.trim().to_lowercase()));
        let checksum =
            ["sha512", "sha384", "sha256", "sha224", "sha1", "md5"].into_iter().find_map(digest);
        Origin::Url { mirrors, checksum, file: node.first_text(&["fn"]) }
    } else if let Some(url) = node.first_text(&["git_url"]) {
        Origin::Git { url, revision: node.first_text(&["git_rev", "git_tag", "git_branch"]) }
    } else if let Some(path) = node.get("path").text() {
        Origin::Path(path.into())
    } else {
        return Err(InputError::new("a source has no url, git repository or path"));
    };
    let folder = node.get("folder").text().unwrap_or_default();
    Source::new(origin, folder.as_ref(), node.get("patches").texts("patches")?)
}
