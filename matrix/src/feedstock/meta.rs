//! `meta.yaml`: selectors apply first, then Jinja, and only then is it YAML.

use super::{
    Feedstock, Output, Variant,
    jinja::{Dialect, Jinja},
    yaml::Node,
};
use crate::InputError;

/// The outputs that `variant` does not skip. The top level counts as one, since it builds first.
pub(super) fn render(feedstock: &Feedstock, variant: &Variant) -> Result<Vec<Output>, InputError> {
    let selectors = Jinja::new(Dialect::Selector, variant, &[]);
    let selected = selectors.select_lines(&feedstock.text)?;
    let mut jinja = Jinja::new(Dialect::Meta, variant, &[]);
    let parse = |jinja: &Jinja| {
        let rendered = jinja.render(&selected, 1)?;
        Node::parse(&rendered).map_err(|error| InputError(format!("once rendered, {error}")))
    };
    // A recipe may name its own package, which is known only after a first pass.
    let own = [("PKG_NAME", "package/name"), ("PKG_VERSION", "package/version")];
    own.iter().for_each(|(name, _)| jinja.define(name, "0".into()));
    let first = parse(&jinja)?;
    for (name, key) in own {
        jinja.define(name, first.get(key).text().unwrap_or_default().into());
    }
    let top = parse(&jinja)?;
    let name = top
        .first_text(&["package/name"])
        .ok_or_else(|| InputError::new("it has no package name"))?;
    if top.get("build/skip").is_true() {
        return Ok(Vec::new());
    }

    let read = |section: &Node, name: String, file: Option<&str>| {
        let mut output = Output::read(section, top.get("source"), variant)?;
        let version = section.first_text(&["version"]).or(top.first_text(&["package/version"]));
        (output.name, output.version) = (name, version.unwrap_or_default());
        output.unknown_names = selectors.unknown_names();
        output.script = section.get("build/script").texts("script")?.join("\n");
        if output.script.is_empty()
            && let Some(file) = file
        {
            feedstock.read_script(file, &mut output)?;
        }
        // A name alone passes a variable of the CI job on, and none is set there.
        for entry in section.get("build/script_env").texts("script_env")? {
            let pair = entry.split_once('=');
            output
                .variables
                .extend(pair.map(|(name, value)| (name.trim().to_owned(), value.to_owned())));
        }
        Ok::<_, InputError>(output)
    };
    let mut outputs = vec![read(&top, name.clone(), feedstock.default_script())?];
    for section in top.get("outputs").items().iter().filter(|o| !o.get("build/skip").is_true()) {
        let own_name = section.first_text(&["name"]).unwrap_or_else(|| name.clone());
        let mut output = read(section, own_name, section.get("script").text())?;
        // The output that is named as the recipe shares the top level's requirements.
        if output.name == name && output.build.is_empty() && output.host.is_empty() {
            (output.build, output.host) = (outputs[0].build.clone(), outputs[0].host.clone());
        }
        outputs.push(output);
    }
    Ok(outputs)
}
