//! The names and functions that a `meta.yaml` and a `# [selector]` may use.

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use minijinja::{
    Environment, Error, ErrorKind, State, UndefinedBehavior, Value,
    syntax::SyntaxConfig,
    value::{Kwargs, Object, Rest},
};
use minijinja_contrib::pycompat;

use super::{
    Variant,
    guards::{Bounded, check_tag, check_tags},
};
use crate::{
    Axis, InputError, Platform,
    limits::{MOST_JINJA_STEPS, MOST_RENDERED_BYTES},
    platform::SELECTORS,
};

/// Their values are known only once a build has its folder.
const FOLDERS: &str = "PREFIX BUILD_PREFIX SRC_DIR RECIPE_DIR SP_DIR STDLIB_DIR PYTHON";
const WINDOWS_FOLDERS: &str = "LIBRARY_PREFIX LIBRARY_BIN LIBRARY_INC LIBRARY_LIB SCRIPTS";
/// Stands for a package's hash, so that builds which differ in nothing else are one.
pub(super) const HASH: &str = "0000000";
/// What `pin_compatible` writes before the name. To conda it is a channel.
pub(super) const COMPATIBLE: &str = "compatible::";

/// What a rendered recipe has in place of a folder such as `PREFIX`.
pub fn placeholder(name: &str) -> String {
    format!("/@{name}@")
}

/// The name and the placeholder of each folder.
pub(super) fn folders() -> impl Iterator<Item = (String, String)> {
    FOLDERS.split(' ').map(|name| (name.to_owned(), placeholder(name)))
}

/// The variables of a build that its recipe may name in Jinja.
pub(super) fn variables(variant: &Variant) -> BTreeMap<String, String> {
    let library = match variant.platform().split('-').next() {
        Some("win") => ".dll",
        Some("osx") => ".dylib",
        _ => ".so",
    };
    let fixed = [
        ("target_platform", variant.platform()),
        ("build_platform", variant.build_platform()),
        // conda's "host" is where the package will run.
        ("host_platform", variant.platform()),
        ("SUBDIR", variant.platform()),
        ("ARCH", variant.platform().rsplit('-').next().unwrap_or_default()),
        ("SHLIB_EXT", library),
        ("CPU_COUNT", "1"),
        ("PKG_HASH", HASH),
    ];
    let mut all = BTreeMap::from(fixed.map(|(name, value)| (name.to_owned(), value.to_owned())));
    all.extend(folders());
    all.insert("R".to_owned(), format!("{}/bin/R", placeholder("PREFIX")));
    if library == ".dll" {
        all.extend(WINDOWS_FOLDERS.split(' ').map(|name| (name.to_owned(), placeholder(name))));
    }
    if let Some(python) = variant.pin(Axis::Python).map(|pin| pin.truncated(2).to_string()) {
        all.insert("CONDA_PY".to_owned(), python.replace('.', ""));
        all.insert("PY_VER".to_owned(), python);
    }
    all
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    /// `meta.yaml`
    Meta,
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

    /// Has `pin_subpackage` refuse any other name from now on.
    pub(super) fn define_outputs(&mut self, names: Vec<String>) {
        let pin = move |package: &str, _: Rest<Value>, _: Kwargs| {
            if names.iter().any(|name| name == package) {
                return Ok(format!("{package} *"));
            }
            let why = format!("the recipe has no output `{package}`");
            Err(Error::new(ErrorKind::InvalidOperation, why))
        };
        self.environment.add_function("pin_subpackage", pin);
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

/// The number of the first line that ends in brackets with no `#` before them. conda-build takes
/// those for a selector too, where people mean a list.
pub(super) fn bare_selector(text: &str) -> Option<usize> {
    let is_one = |line: &str| {
        let parts = line.trim_end().strip_suffix(']').and_then(|line| line.rsplit_once('['));
        parts.is_some_and(|(before, within)| {
            !before.contains('#') && !within.is_empty() && !within.contains(']')
        })
    };
    text.lines().position(is_one).map(|index| index + 1)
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
    of_process: &[(&str, &str)],
) {
    let mut strings = variables(variant);
    strings.extend(of_process.iter().map(|(k, v)| ((*k).to_owned(), (*v).to_owned())));
    if let Some(digits) = strings.get("CONDA_PY") {
        environment.add_global("py", digits.parse::<i64>().unwrap_or(0));
        environment.add_global(format!("py{digits}"), true);
    }
    for (name, value) in &strings {
        environment.add_global(name.clone(), value.clone());
    }
    let platform = variant.platform();
    let is_part = |part: &&str| *part == platform || platform.split('-').any(|own| own == *part);
    for (name, parts) in SELECTORS {
        environment.add_global(name, parts.iter().any(is_part));
    }
    environment.add_global("py3k", true);
    environment.add_global("py2k", false);
    for (name, text) in &variant.values {
        let value = match (dialect, text.to_lowercase().parse::<bool>(), text.parse::<i64>()) {
            (Dialect::Selector, Ok(truth), _) => Value::from(truth),
            (Dialect::Selector, _, Ok(number)) => Value::from(number),
            _ => Value::from(text.as_str()),
        };
        environment.add_global(name.clone(), value);
    }

    environment
        .add_global("os", Value::from_pairs([("environ", Value::from_pairs(strings.clone()))]));
    if dialect == Dialect::Meta {
        strings.extend(variant.values.clone());
    }
    environment.add_global("environ", Value::from_pairs(strings));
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
            format!("{name}_{} {version}", variant.platform()).trim_end().to_owned()
        });
    }
    // With the star, a package takes no pin of the variant's.
    for (name, mark) in [("pin_subpackage", ""), ("pin_compatible", COMPATIBLE)] {
        environment.add_function(name, move |package: &str, _: Rest<Value>, _: Kwargs| {
            format!("{mark}{package} *")
        });
    }
    let system = variant.get("cdt_name").unwrap_or("conda").to_owned();
    environment.add_function("cdt", move |package: &str| {
        let (name, version) = package.split_once(' ').unwrap_or((package, ""));
        format!("{name}-{system}-{} {version}", Platform::TARGET.arch).trim_end().to_owned()
    });
    // To Jinja, what is no number is 0, as the `None` of a CPU build is.
    let or_zero = |default: Option<Value>, options: &Kwargs| match options.has("default") {
        true => default,
        false => default.or(Some(0.into())),
    };
    environment.add_filter(
        "int",
        move |state: &State<'_, '_>, value: &Value, default, base, options: Kwargs| {
            minijinja::filters::int(state, value, or_zero(default, &options), base, options)
        },
    );
    environment.add_filter(
        "float",
        move |state: &State<'_, '_>, value: &Value, default, options: Kwargs| {
            minijinja::filters::float(state, value, or_zero(default, &options), options)
        },
    );
    environment.add_function("int", minijinja::filters::int);
    environment.add_function("float", minijinja::filters::float);
    environment.add_function("str", |value: Value| value.to_string());
    environment.add_function("len", minijinja::filters::length);
    environment.add_test("None", |value: &Value| value.is_none());
}
