//! A module of the harness uses only those that `lib.rs` declares before it.

use proc_macro2::{Delimiter, TokenTree};

use crate::{is, sources, tokens};

/// Stands for the crate's root itself, and so for all that it holds.
const ROOT: &str = "self";

/// Collects what each `crate` or `super` path names in the crate's root. `depth` is the number of
/// modules between the code and the root.
fn scan(mut code: &[TokenTree], depth: usize, names: &mut Vec<String>) {
    loop {
        code = match code {
            [] => return,
            [word, TokenTree::Group(scope), rest @ ..]
                if is(word, "pub") && scope.delimiter() == Delimiter::Parenthesis =>
            {
                rest
            }
            [word, TokenTree::Ident(_), TokenTree::Group(body), rest @ ..] if is(word, "mod") => {
                scan(&tokens(body.stream()), depth + 1, names);
                rest
            }
            [word, ..] if is(word, "crate") || is(word, "super") => follow(code, depth, names),
            [TokenTree::Group(group), rest @ ..] => {
                scan(&tokens(group.stream()), depth, names);
                rest
            }
            [_, rest @ ..] => rest,
        };
    }
}

/// Follows one path or `use` tree for as long as it climbs, and gives the code after that.
fn follow<'a>(path: &'a [TokenTree], depth: usize, names: &mut Vec<String>) -> &'a [TokenTree] {
    let [first, rest @ ..] = path else { return path };
    if let TokenTree::Group(branches) = first {
        for branch in tokens(branches.stream()).split(|token| is(token, ",")) {
            follow(branch, depth, names);
        }
        return rest;
    }
    let depth = match first.to_string().as_str() {
        "crate" => 0,
        "super" => depth.saturating_sub(1),
        name => {
            if depth == 0 {
                names.push(name.to_owned());
            }
            return rest;
        }
    };
    if let [a, b, tail @ ..] = rest
        && is(a, ":")
        && is(b, ":")
    {
        return follow(tail, depth, names);
    }
    if depth == 0 {
        names.push(ROOT.to_owned());
    }
    rest
}

/// The names in the root that `file` uses and may not. The root is above every layer, so a
/// re-export of it is always among them.
fn upward(lib: &str, file: &str, text: &str) -> Vec<String> {
    let lib = tokens(lib.parse().unwrap());
    let declarations = lib.windows(2).filter(|pair| is(&pair[0], "mod"));
    let layers: Vec<_> = declarations.map(|pair| pair[1].to_string()).collect();

    let module: Vec<_> = file.trim_end_matches(".rs").trim_end_matches("/mod").split('/').collect();
    let own = layers.iter().position(|layer| layer == module[0]);
    let own = own.unwrap_or_else(|| panic!("{file} is in no layer of lib.rs"));
    let mut names = Vec::new();
    scan(&tokens(text.parse().unwrap()), module.len(), &mut names);
    names.retain(|name| !layers[..=own].contains(name));
    names
}

#[test]
fn no_module_of_the_harness_uses_one_above_it() {
    let (lib, others): (Vec<_>, Vec<_>) =
        sources("harness/src").into_iter().partition(|(file, _)| file == "lib.rs");
    let mut found = Vec::new();
    for (file, text) in others {
        for name in upward(&lib[0].1, &file, &text) {
            found.push(format!("harness/src/{file} uses crate::{name}"));
        }
    }
    assert!(found.is_empty(), "name a lower layer, or move the code:\n{}", found.join("\n"));
}

#[test]
fn made_up_upward_imports_are_found() {
    let lib = "mod low; mod own; pub mod high; pub use high::Session;";
    for (file, text, expected) in [
        ("own.rs", "use crate::high::Thing;", "high"),
        ("own.rs", "use crate::{low::{a, high}, {own::b, high::{c, d}}};", "high"),
        ("own.rs", "use {std::fs, crate::high};", "high"),
        (
            "own.rs",
            "fn f() -> Vec<crate::high::Thing> { crate::low::g(crate::high::X) }",
            "high high",
        ),
        ("own.rs", r#"fn f() { println!("{}", crate::high::X); }"#, "high"),
        ("own.rs", "use crate::Session;", "Session"),
        ("own.rs", "use crate::*; use crate as top; use crate::{self as up};", "* self self"),
        ("own/mod.rs", "use super::high;", "high"),
        ("own/a.rs", "use super::super::high; use super::{b, super::Session};", "high Session"),
        ("own/a/mod.rs", "mod tests { use super::super::super::high; }", "high"),
        ("own/a.rs", "use super::high; mod tests { use super::super::*; }", ""),
        ("own.rs", "pub(crate) use crate::{low, own::high}; pub(super) struct A;", ""),
        ("own.rs", "/// [`crate::high`]\nconst A: &str = \"crate::high\"; // crate::high", ""),
        ("high.rs", "use crate::{high, low, own};", ""),
    ] {
        assert_eq!(upward(lib, file, text).join(" "), expected, "{file}: {text}");
    }
}
