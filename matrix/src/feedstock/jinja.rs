//! The names and functions that recipes and selectors may use, for a native build.

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use minijinja::{
    Environment, Error, ErrorKind, State, UndefinedBehavior, Value,
    syntax::SyntaxConfig,
    value::{Kwargs, Object, Rest, from_args},
};
use minijinja_contrib::pycompat;

use super::{
    Variant,
    guards::{Bounded, check_tag, check_tags},
    requirement::{leading_version, satisfies},
};
use crate::{
    Axis, InputError, Platform,
    limits::{MOST_JINJA_STEPS, MOST_RENDERED_BYTES},
};

/// Selectors that are false unless the target has them.
const OTHER_SELECTORS: &str = "linux32 osx win win32 win64 arm arm64 aarch64 armv6l armv7l ppc64le \
                          s390x riscv64 emscripten wasi wasm32 py2k nomkl";
/// Their values are known only once a build has its folder.
const FOLDERS: &str = "PREFIX BUILD_PREFIX SRC_DIR RECIPE_DIR SP_DIR STDLIB_DIR PYTHON";
const CONSTANTS: [(&str, &str); 9] = [
    ("target_platform", Platform::TARGET.conda_subdir),
    ("build_platform", Platform::HOST.conda_subdir),
    // conda's "host" is where the package will run.
    ("host_platform", Platform::TARGET.conda_subdir),
    ("ARCH", "64"),
    ("SHLIB_EXT", ".so"),
    ("CPU_COUNT", "1"),
    ("PKG_BUILDNUM", "0"),
    ("PKG_HASH", "0000000"),
    ("hash", "0000000"),
];

/// What a rendered recipe has in place of a folder such as `PREFIX`.
pub fn placeholder(name: &str) -> String {
    format!("/@{name}@")
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    /// `meta.yaml`
    Meta,
    /// `recipe.yaml`
    V1,
    /// A `# [selector]`, in `meta.yaml` or a pinning file.
    Selector,
}

pub(super) struct Jinja {
    environment: Environment<'static>,
    /// The same, where an unknown name is false and no error.
    conditions: Environment<'static>,
    asked: Arc<Asked>,
    written: Cell<usize>,
}

/// The context of conditions. It defines nothing, and keeps the names that they look up.
#[derive(Debug, Default)]
struct Asked(Mutex<BTreeSet<String>>);

impl Object for Asked {
    fn get_value(self: &Arc<Self>, name: &Value) -> Option<Value> {
        self.0.lock().ok()?.insert(name.to_string());
        None
    }
}

impl Jinja {
    /// `variables` are those of the process that renders the recipe.
    pub(super) fn new(dialect: Dialect, variant: &Variant, variables: &[(&str, &str)]) -> Self {
        let mut environment = Environment::new();
        environment.set_fuel(Some(MOST_JINJA_STEPS));
        environment.set_unknown_method_callback(pycompat::unknown_method_callback);
        let mut syntax = SyntaxConfig::builder();
        syntax.keep_trailing_newline(true);
        if dialect == Dialect::V1 {
            // `{#` begins no comment in these recipes, whose scripts may say `${#list}`.
            syntax.variable_delimiters("${{", "}}").comment_delimiters("#{{", "}}");
        }
        environment.set_syntax(syntax.build().expect("the delimiters are distinct"));
        add_names(&mut environment, dialect, variant, variables);
        add_functions(&mut environment, variant);
        let conditions = environment.clone();
        environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        Self { environment, conditions, asked: Arc::default(), written: Cell::default() }
    }

    pub(super) fn define(&mut self, name: &str, value: Value) {
        self.conditions.add_global(name.to_owned(), value.clone());
        self.environment.add_global(name.to_owned(), value);
    }

    /// Renders text that begins on `line` of its file.
    pub(super) fn render(&self, text: &str, line: usize) -> Result<String, InputError> {
        check_tags(text, line)?;
        let mut rendered = Vec::new();
        let into = Bounded { text: &mut rendered, written: &self.written };
        let template = self.environment.template_from_str(text);
        template
            .and_then(|template| template.render_captured_to((), into))
            .map_err(|error| explain(&error, text, line))?;
        Ok(String::from_utf8_lossy(&rendered).into_owned())
    }

    pub(super) fn holds(&self, condition: &str, line: usize) -> Result<bool, InputError> {
        check_tag(condition).map_err(|why| InputError(format!("line {line}: {why}")))?;
        let value = self.conditions.compile_expression_owned(condition.to_owned());
        let value = value
            .and_then(|expression| expression.eval(Value::from_dyn_object(self.asked.clone())));
        value.map(|value| value.is_true()).map_err(|error| explain(&error, condition, line))
    }

    /// The names that conditions have taken for false because nothing defines them.
    pub(super) fn unknown_names(&self) -> BTreeSet<String> {
        let mut names = self.asked.0.lock().map(|names| names.clone()).unwrap_or_default();
        // `py310` is defined only where it is true, and `undefined` on purpose nowhere.
        let is_usual =
            |name: &str| name == "undefined" || name.trim_end_matches(char::is_numeric) == "py";
        names.retain(|name| {
            !is_usual(name) && self.conditions.globals().all(|(known, _)| known != name)
        });
        names
    }

    /// Blanks comment lines and those whose `# [selector]` is false, so line numbers stay.
    pub(super) fn select_lines(&self, text: &str) -> Result<String, InputError> {
        let mut kept = String::new();
        for (index, line) in text.lines().enumerate() {
            match selector(line) {
                _ if line.trim_start().starts_with('#') => {}
                Some((_, condition)) if !self.holds(condition, index + 1)? => {}
                Some((content, _)) => kept.push_str(content.trim_end()),
                None => kept.push_str(line),
            }
            kept.push('\n');
        }
        Ok(kept)
    }
}

/// A line's content and the condition in its comment.
fn selector(line: &str) -> Option<(&str, &str)> {
    let (hash, _) =
        line.rmatch_indices('#').find(|(at, _)| line[at + 1..].trim_start().starts_with('['))?;
    let (condition, after) = line[hash + 1..].trim_start()[1..].rsplit_once(']')?;
    let is_selector = !after.contains(['(', ')']) && !condition.trim().is_empty();
    is_selector.then_some((&line[..hash], condition))
}

fn explain(error: &Error, text: &str, first_line: usize) -> InputError {
    let within = error.line().unwrap_or(1).saturating_sub(1);
    let what = match (error.kind(), error.detail()) {
        (ErrorKind::UnknownFunction, Some(detail)) => format!("unknown Jinja function: {detail}"),
        (ErrorKind::OutOfFuel, _) => {
            format!("its Jinja is over the limit of {MOST_JINJA_STEPS} steps")
        }
        (ErrorKind::WriteFailure, _) => {
            let limit = MOST_RENDERED_BYTES >> 20;
            return InputError(format!("what its Jinja writes is over the limit of {limit} MiB"));
        }
        (kind, Some(detail)) => format!("{kind}: {detail}"),
        (kind, None) => kind.to_string(),
    };
    let source = text.lines().nth(within).unwrap_or_default().trim();
    InputError(format!("line {}: {what}, in `{source:.200}`", first_line + within))
}

fn add_names(
    environment: &mut Environment<'static>,
    dialect: Dialect,
    variant: &Variant,
    variables: &[(&str, &str)],
) {
    let mut strings: BTreeMap<String, String> = CONSTANTS
        .iter()
        .chain(variables)
        .map(|(k, v)| ((*k).to_owned(), (*v).to_owned()))
        .collect();
    strings.extend(FOLDERS.split(' ').map(|name| (name.to_owned(), placeholder(name))));
    if let Some(python) = variant.pin(Axis::Python).map(|pin| pin.truncated(2).to_string()) {
        let digits = python.replace('.', "");
        environment.add_global("py", digits.parse::<i64>().unwrap_or(0));
        environment.add_global(format!("py{digits}"), true);
        strings.extend([("CONDA_PY".to_owned(), digits), ("PY_VER".to_owned(), python)]);
    }
    for (name, value) in &strings {
        environment.add_global(name.clone(), value.clone());
    }
    for name in OTHER_SELECTORS.split_whitespace() {
        environment.add_global(name, false);
    }
    for name in Platform::TARGET.selectors.iter().chain(&["py3k"]) {
        environment.add_global(*name, true);
    }
    for (name, text) in &variant.values {
        let value = match (dialect, text.to_lowercase().parse::<bool>(), text.parse::<i64>()) {
            (Dialect::Selector | Dialect::V1, Ok(truth), _) => Value::from(truth),
            (Dialect::Selector, _, Ok(number)) => Value::from(number),
            _ => Value::from(text.as_str()),
        };
        environment.add_global(name.clone(), value);
    }

    let environ = Value::from_pairs(strings.clone());
    environment.add_global("os", Value::from_pairs([("environ", environ.clone())]));
    environment.add_global("environ", environ);
    environment.add_global("env", Value::from_object(Env(strings)));
}

/// The `env` of `recipe.yaml`.
#[derive(Debug)]
struct Env(BTreeMap<String, String>);

impl Object for Env {
    fn call_method(
        self: &Arc<Self>,
        _: &mut State<'_, '_>,
        method: &str,
        arguments: &[Value],
    ) -> Result<Value, Error> {
        let (name, options): (&str, Kwargs) = from_args(arguments)?;
        let value = self.0.get(name).map(|value| Value::from(value.as_str()));
        let unset = || Error::new(ErrorKind::InvalidOperation, format!("{name} is not set"));
        match method {
            "exists" => Ok(value.is_some().into()),
            "get" => value.or(options.get("default")?).ok_or_else(unset),
            _ => Err(ErrorKind::UnknownMethod.into()),
        }
    }
}

fn add_functions(environment: &mut Environment<'static>, variant: &Variant) {
    for kind in ["compiler", "stdlib"] {
        let variant = variant.clone();
        environment.add_function(kind, move |language: &str| {
            let default = match (kind, language) {
                ("stdlib", _) => "sysroot",
                (_, "c") => "gcc",
                (_, "cxx") => "gxx",
                (_, "cuda") => "cuda-nvcc",
                (_, "fortran") => "gfortran",
                (_, other) => other,
            };
            let name = variant.get(&format!("{language}_{kind}")).unwrap_or(default);
            let version = variant.get(&format!("{language}_{kind}_version")).unwrap_or_default();
            format!("{} {version}", Platform::TARGET.conda_package(name)).trim_end().to_owned()
        });
    }
    for name in ["pin_subpackage", "pin_compatible", "cdt"] {
        environment.add_function(name, |package: String, _: Rest<Value>, _: Kwargs| package);
    }
    environment.add_function("match", |pin: String, constraint: &str| {
        leading_version(&pin).is_some_and(|version| satisfies(&version, constraint))
    });
    for (name, systems) in
        [("is_linux", "linux"), ("is_osx", "osx"), ("is_win", "win"), ("is_unix", "linux osx")]
    {
        environment.add_function(name, move |platform: &str| {
            systems.split(' ').any(|system| platform.starts_with(system))
        });
    }
    environment.add_function("int", minijinja::filters::int);
    environment.add_function("float", minijinja::filters::float);
    environment.add_function("str", |value: Value| value.to_string());
    environment.add_function("len", minijinja::filters::length);
    environment.add_test("None", |value: &Value| value.is_none());
    environment.add_filter("version_to_buildstring", |pin: String| {
        leading_version(&pin).map_or(pin, |v| v.truncated(2).to_string().replace('.', ""))
    });
}
