//! `recipe.yaml`: it is YAML first, with `${{ }}` in its text and `if`/`then` in its lists.

use minijinja::Value;

use super::{
    Feedstock, Output, Variant,
    jinja::{Dialect, Jinja},
    yaml::Node,
};
use crate::InputError;

/// The outputs that `variant` does not skip. A `cache` or `staging` section counts as one.
pub(super) fn render(feedstock: &Feedstock, variant: &Variant) -> Result<Vec<Output>, InputError> {
    let raw = Node::parse(&feedstock.text)?;
    if let Some(schema) = raw.get("schema_version").text().filter(|schema| *schema != "1") {
        return Err(InputError(format!("it has schema_version {schema}, and only 1 is known")));
    }
    let mut jinja = Jinja::new(Dialect::V1, variant, &[]);
    for (name, node) in raw.get("context").entries() {
        let is_template = node.text().is_some_and(|text| text.contains("${{"));
        jinja.define(name, value(&expand(&jinja, node)?, is_template));
    }
    if is_skipped(&jinja, &raw)? {
        return Ok(Vec::new());
    }
    let sections =
        raw.entries().iter().filter(|(key, _)| !["context", "outputs"].contains(&&**key));
    let top = expand(&jinja, &Node::Map(sections.cloned().collect()))?;

    let mut sections = Vec::from_iter(Some(top.get("cache").clone()).filter(|c| *c != Node::Null));
    for output in choose(&jinja, raw.get("outputs").items())? {
        if !is_skipped(&jinja, output)? {
            sections.push(expand(&jinja, output)?);
        }
    }
    if *raw.get("outputs") == Node::Null {
        sections.push(top.clone());
    }
    let read = |section: &Node| {
        let parent = section.first_text(&["inherit", "inherit/from"]);
        let staging =
            sections.iter().find(|s| parent.is_some() && s.first_text(&["staging/name"]) == parent);
        let inherited = |key: &str| {
            let layers = [section, &top].into_iter().map(|layer| layer.get(key));
            layers.into_iter().find(|node| **node != Node::Null)
        };
        let source =
            inherited("source").unwrap_or(staging.unwrap_or(top.get("cache")).get("source"));
        let mut output = Output::read(section, source, variant)?;
        let name = section
            .first_text(&["package/name", "staging/name"])
            .or(top.first_text(&["recipe/name"]));
        output.name = name.ok_or_else(|| InputError::new("it has no package name"))?;
        let version =
            section.first_text(&["package/version"]).or(top.first_text(&["recipe/version"]));
        output.unknown_names = jinja.unknown_names();
        output.version = version.unwrap_or_default();
        // An output that starts from an earlier build's files does not run `build.sh` again.
        let follows =
            staging.is_some() || (*top.get("cache") != Node::Null && section != top.get("cache"));
        if let Some(script) = inherited("build/script") {
            read_script(feedstock, script, &mut output)?;
        } else if !follows {
            read_script(feedstock, &Node::Null, &mut output)?;
        }
        Ok(output)
    };
    sections.iter().map(read).collect()
}

fn read_script(
    feedstock: &Feedstock,
    script: &Node,
    output: &mut Output,
) -> Result<(), InputError> {
    let content = if let Node::Map(_) = script { script.get("content") } else { script };
    let is_file = |text: &&str| {
        !text.contains(char::is_whitespace)
            && [".sh", ".py", ".nu"].iter().any(|end| text.ends_with(end))
    };
    match script.get("file").text().or(script.text().filter(is_file)) {
        Some(file) if file.rsplit('/').next().is_some_and(|name| name.contains('.')) => {
            feedstock.read_script(file, output)?
        }
        Some(stem) => feedstock.read_script(&format!("{stem}.sh"), output)?,
        None if *content == Node::Null => {
            feedstock.default_script().map_or(Ok(()), |file| feedstock.read_script(file, output))?
        }
        None => output.script = content.texts("script")?.join("\n"),
    }
    if let Some(folder) = script.get("cwd").text() {
        output.script.insert_str(0, &format!("cd \"{folder}\"\n"));
    }
    if let Some(other) = script.get("interpreter").text().filter(|name| *name != "bash") {
        output.obstacle = Some(format!("its script is for {other}, and only bash is followed"));
    }
    for (name, value) in script.get("env").entries() {
        output
            .variables
            .push((name.clone(), value.text().unwrap_or_default().replace('"', "\\\"")));
    }
    Ok(())
}

fn is_skipped(jinja: &Jinja, section: &Node) -> Result<bool, InputError> {
    for condition in choose(jinja, section.get("build/skip").items())? {
        if holds(jinja, condition)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn holds(jinja: &Jinja, condition: &Node) -> Result<bool, InputError> {
    let Node::Text { text, line, .. } = condition else {
        return Err(InputError::new("an `if` or a `skip` holds something other than a condition"));
    };
    let text = if text.contains("${{") { jinja.render(text, *line)? } else { text.clone() };
    Ok(!text.trim().is_empty() && jinja.holds(&text, *line)?)
}

/// A list with each `if` replaced by the items of its `then` or its `else`.
fn choose<'a>(jinja: &Jinja, items: &'a [Node]) -> Result<Vec<&'a Node>, InputError> {
    let mut chosen = Vec::new();
    for item in items {
        match item.get("if") {
            Node::Null => chosen.push(item),
            condition => {
                let branch = if holds(jinja, condition)? { "then" } else { "else" };
                chosen.extend(choose(jinja, item.get(branch).items())?);
            }
        }
    }
    Ok(chosen)
}

/// A node with its conditions decided and its text rendered. Text that comes to nothing is null.
fn expand(jinja: &Jinja, node: &Node) -> Result<Node, InputError> {
    Ok(match node {
        Node::Text { text, quoted, line } if text.contains("${{") => {
            match jinja.render(text, *line)? {
                text if text.is_empty() => Node::Null,
                text => Node::Text { text, quoted: *quoted, line: *line },
            }
        }
        Node::Map(entries) if *node.get("if") == Node::Null => {
            let entry = |(key, value): &(String, Node)| Ok((key.clone(), expand(jinja, value)?));
            Node::Map(entries.iter().map(entry).collect::<Result<_, InputError>>()?)
        }
        Node::Map(_) | Node::List(_) => {
            let items = choose(jinja, node.items())?.into_iter().map(|item| expand(jinja, item));
            Node::List(items.collect::<Result<_, _>>()?)
        }
        Node::Null | Node::Text { .. } => node.clone(),
    })
}

/// An entry of `context`. Whole numbers and truth values are typed; `1.10` stays text.
fn value(node: &Node, is_template: bool) -> Value {
    match node {
        Node::Text { text, quoted, .. } => {
            let number = text.parse::<i64>().ok().filter(|n| !quoted && n.to_string() == *text);
            let truth = if *quoted && !is_template {
                None
            } else {
                text.to_lowercase().parse::<bool>().ok()
            };
            number
                .map(Value::from)
                .or(truth.map(Value::from))
                .unwrap_or_else(|| text.as_str().into())
        }
        Node::List(items) => items.iter().map(|item| value(item, false)).collect(),
        Node::Map(entries) => {
            Value::from_pairs(entries.iter().map(|(key, item)| (key.as_str(), value(item, false))))
        }
        Node::Null => "".into(),
    }
}
