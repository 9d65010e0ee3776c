//! `recipe.yaml`, as rattler-build's own crates parse and evaluate it.

mod output;
mod packaging;
mod parse;

use std::{collections::BTreeMap, fs, sync::Arc};

use minijinja::{
    Error, ErrorKind, State, Value,
    value::{Kwargs, Object, from_args},
};
use rattler_build_jinja::{JinjaConfig, JinjaExpression, Variable};
use rattler_build_recipe::{
    Evaluate, EvaluationContext, ParseError, Stage1Recipe, stage0::Recipe, stage1::HashInfo,
};
use rattler_build_variant_config::VariantConfig;
use rattler_conda_types::Subdir;

pub(super) use self::parse::Parsed;
use self::{output::Reader, parse::explain};
use super::{
    Feedstock, Variant,
    folder::{Rendered, files},
    jinja::HASH,
    pins::Pins,
    yaml::Node,
};
use crate::{InputError, limits::MOST_RENDERED_BYTES};

/// What conda-forge's pinning has for these keys, and a variant file written by hand may lack.
const DEFAULTS: [(&str, &str); 2] = [("cuda_compiler", "cuda-nvcc"), ("c_stdlib", "sysroot")];

/// The packages that `variant` does not skip.
pub(super) fn render(
    feedstock: &Feedstock,
    parsed: &Parsed,
    variant: &Variant,
) -> Result<Rendered, InputError> {
    let mut rendered =
        Rendered { refusal: parsed.refusal.map(str::to_owned), ..Rendered::default() };
    rendered.notes.extend(encoding_notes(feedstock));
    let mut context = context(variant)?;
    let recipes = loop {
        let error = match evaluate(&parsed.recipe, &context) {
            Ok(recipes) => break recipes,
            Err(error) => error,
        };
        let fault = explain(&error, &feedstock.text);
        // The rest of the recipe is still read, so that its builds can be listed.
        let Some(name) = unknown_in_condition(&error, &parsed.recipe, &context) else {
            return Err(fault);
        };
        rendered.notes.insert(format!(
            "a condition in the recipe names `{name}`, which no variant file defines; it was taken as false"
        ));
        rendered.refusal.get_or_insert(format!("rattler-build refuses the recipe: {fault}"));
        context.insert(name, false.into());
    };
    for mut recipe in recipes.into_iter().filter(|recipe| !recipe.build.skip) {
        let mut context = context.clone();
        for (name, value) in &recipe.context {
            context.insert(name.clone(), value.clone());
        }
        let noarch = recipe.build.noarch.unwrap_or_default();
        let hash =
            HashInfo { hash: HASH.into(), ..HashInfo::from_variant(&recipe.used_variant, &noarch) };
        let number = recipe.build.number.unwrap_or(0);
        let string = recipe.build.string.resolve(&hash, number, &context);
        string.map_err(|error| explain(&error, &feedstock.text))?;
        rendered.outputs.push(Reader { feedstock, variant, context }.package(&recipe)?);
    }
    Ok(rendered)
}

/// Files are read here however they were saved, which rattler-build does not do.
fn encoding_notes(feedstock: &Feedstock) -> impl Iterator<Item = String> {
    let scripts = files(feedstock.recipe_folder(), &["sh"]);
    scripts.into_iter().chain([feedstock.recipe.clone()]).filter_map(|file| {
        let text = fs::read_to_string(&file).ok()?;
        let fault = if text.starts_with('\u{feff}') {
            "a byte-order mark"
        } else if text.contains("\r\n") && file != feedstock.recipe {
            "CRLF line ends"
        } else {
            return None;
        };
        let name = file.file_name()?.display();
        Some(format!("{name} has {fault}, and will fail under rattler-build if it is committed so"))
    })
}

fn evaluate(recipe: &Recipe, context: &EvaluationContext) -> Result<Vec<Stage1Recipe>, ParseError> {
    // Each entry may double the one before it, so they are measured one by one first.
    let (mut measured, mut bytes) = (context.clone(), 0);
    for (name, value) in entries(recipe) {
        (measured, _) = measured.with_context(&[(name.clone(), value.clone())].into())?;
        bytes += measured.get(name).map_or(0, |value| value.to_string().len());
        if bytes > MOST_RENDERED_BYTES {
            let why = format!(
                "what its Jinja writes is over the limit of {} MiB",
                MOST_RENDERED_BYTES >> 20
            );
            return Err(ParseError::generic(why, marked_yaml::Span::new_blank()));
        }
    }
    match recipe {
        Recipe::SingleOutput(recipe) => Ok(vec![recipe.evaluate(context)?]),
        Recipe::MultiOutput(recipe) => recipe.evaluate(context),
    }
}

/// The recipe's `context`.
fn entries(
    recipe: &Recipe,
) -> impl Iterator<Item = (&String, &rattler_build_yaml_parser::Value<Variable>)> {
    match recipe {
        Recipe::SingleOutput(recipe) => recipe.context.iter(),
        Recipe::MultiOutput(recipe) => recipe.context.iter(),
    }
}

/// The name that nothing defines, if that is why an `if` could not be decided.
fn unknown_in_condition(
    error: &ParseError,
    recipe: &Recipe,
    context: &EvaluationContext,
) -> Option<String> {
    let ParseError::JinjaError { message, .. } = error else { return None };
    let (condition, _) = message.split_once("condition '")?.1.rsplit_once('\'')?;
    if !message.replace(condition, "").contains("undefined") {
        return None;
    }
    let jinja = context.to_jinja();
    let is_unknown = |name: &&String| {
        jinja.eval(name).is_ok_and(|value| value.is_undefined())
            && entries(recipe).all(|(key, _)| key != *name)
    };
    JinjaExpression::new(condition.to_owned())
        .ok()?
        .used_variables()
        .iter()
        .find(is_unknown)
        .cloned()
}

fn context(variant: &Variant) -> Result<EvaluationContext, InputError> {
    let subdir = |name: &str| {
        name.parse::<Subdir>().map_err(|_| InputError(format!("`{name}` is no platform")))
    };
    let platform = subdir(variant.platform())?;
    let pins = variant.values.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    // conda-smithy writes these two words unquoted, and all else as text.
    let typed = |text: &str| {
        text.to_lowercase().parse::<bool>().map_or(Variable::from_string(text), Variable::from)
    };
    let mut values: BTreeMap<_, _> =
        DEFAULTS.into_iter().chain(pins).map(|(key, value)| (key.into(), typed(value))).collect();
    values.insert("env".into(), Value::from_object(NoVariables).into());
    let config = JinjaConfig {
        target_platform: platform,
        host_platform: platform,
        build_platform: subdir(variant.build_platform())?,
        variant: values,
        ..JinjaConfig::default()
    };
    let variables = config.variant.iter().map(|(key, value)| (key.normalize(), value.clone()));
    Ok(EvaluationContext::with_variables_and_config(variables.collect(), config))
}

/// A `variants.yaml`, with its conditions decided for the platform of `variant`.
pub(super) fn variants(text: &str, variant: &Variant) -> Result<Pins, InputError> {
    parse::check_sizes(&Node::parse(text)?)?;
    let config = VariantConfig::from_yaml_str_with_context(text, context(variant)?.jinja_config());
    let config = config.map_err(InputError)?;
    let mut pins = Pins::default();
    for (key, values) in config.variants {
        pins.columns.insert(key.normalize(), values.iter().map(Variable::to_string).collect());
    }
    for zip in config.zip_keys.unwrap_or_default() {
        pins.zip(zip.iter().map(|key| key.normalize()).collect());
    }
    Ok(pins)
}

/// Stands for `env`, which would show a recipe the variables of this process.
#[derive(Debug)]
struct NoVariables;

impl Object for NoVariables {
    fn call_method(
        self: &Arc<Self>,
        _: &mut State<'_, '_>,
        method: &str,
        arguments: &[Value],
    ) -> Result<Value, Error> {
        let (name, options): (&str, Kwargs) = from_args(arguments)?;
        let unset = || Error::new(ErrorKind::InvalidOperation, format!("{name} is not set"));
        match method {
            "exists" => Ok(false.into()),
            "get" => options.get::<Option<Value>>("default")?.ok_or_else(unset),
            _ => Err(ErrorKind::UnknownMethod.into()),
        }
    }
}
