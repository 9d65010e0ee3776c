//! What a source can hold that a shortcut would hide.

use rustc_hash::FxHashSet;

use crate::{
    Origin,
    head::{Form, Head},
    lex::{Name, Tokens},
    outline::{Declaration, Outline},
};

/// Whether the subject's code could break a declaration that it does not name. Templates are
/// instantiated at the end of a source, and by then they see the subject's specializations and,
/// through their arguments' namespaces, its functions.
pub(crate) fn intrudes(tokens: &Tokens<'_>, outline: &Outline) -> bool {
    let (own, others): (Vec<_>, Vec<_>) =
        outline.declarations.iter().partition(|d| d.origin == Origin::Subject);
    let namespaces: FxHashSet<_> = others.iter().filter_map(|d| d.scope.first()).collect();
    let declared = others.iter().filter_map(|d| Some((&d.scope, tokens.name(d.head.name?)?)));
    let declared: FxHashSet<_> = declared.collect();
    let called = called_by_templates(tokens, &others);

    let functions =
        outline.declarations.iter().filter(|d| matches!(d.head.form, Form::Function { .. }));
    let functions: FxHashSet<_> = functions.filter_map(|d| tokens.name(d.head.name?)).collect();
    // Only an argument of a global type leads to a global function, and none becomes a tensor.
    let is_type = |d: &&&Declaration| {
        d.scope.is_empty()
            && matches!(d.head.form, Form::Class(_) | Form::Alias)
            && d.head.says(tokens, &[b"struct", b"class", b"union"])
    };
    let types: FxHashSet<_> =
        others.iter().filter(is_type).filter_map(|d| tokens.name(d.head.name?)).collect();
    let is_for_tensors = |head: &Head| {
        let parameters = head.name.map_or(0..0, |name| name..tokens.after_group(name));
        parameters.clone().any(|at| tokens.word(at) == b"Tensor")
            && !parameters.filter_map(|at| tokens.name(at)).any(|name| types.contains(&name))
    };

    own.iter().any(|Declaration { head, scope, .. }| {
        let name = head.name.and_then(|at| tokens.name(at));
        let is_foreign = scope.first().is_some_and(|outermost| namespaces.contains(outermost));
        let start = [0, 1].map(|offset| tokens.word(head.tokens.start + offset));
        let is_theirs = name.is_some_and(|name| declared.contains(&(scope, name)));
        let is_overload = head.name.is_some_and(|at| tokens.word(at) == b"operator")
            || name.is_some_and(|name| called.contains(&name));
        match head.form {
            // An explicit instantiation of a class uses every method.
            Form::Other => match start {
                [b"template", b"<" | b"class" | b"struct"] => true,
                [b";", _] | [b"using", b"namespace"] => false,
                _ => is_foreign,
            },
            _ if head.is_specialization => is_foreign || is_theirs || head.owner.is_some(),
            // It completes a class that they only declare.
            Form::Class(Some(_)) => is_theirs,
            Form::Alias if !name.is_some_and(|name| functions.contains(&name)) => false,
            Form::Function { .. } | Form::Alias if head.owner.is_none() && is_overload => {
                is_foreign || (scope.is_empty() && (head.has_parameters || !is_for_tensors(head)))
            }
            _ => false,
        }
    })
}

/// The functions that templates call without naming a namespace or an object.
fn called_by_templates(tokens: &Tokens<'_>, declarations: &[&Declaration]) -> FxHashSet<Name> {
    let heads = declarations.iter().flat_map(|d| d.methods.iter().chain([&d.head]));
    let declarators: FxHashSet<_> = heads.filter_map(|head| head.name).collect();
    let is_call = |at: &usize| {
        tokens.word(at + 1) == b"("
            && !matches!(tokens.before(*at), b"::" | b"." | b"->")
            && !declarators.contains(at)
    };
    declarations
        .iter()
        .flat_map(|d| d.head.tokens.clone().skip_while(|at| tokens.word(*at) != b"template"))
        .filter(is_call)
        .filter_map(|at| tokens.name(at))
        .collect()
}

pub(crate) fn has_pragma(tokens: &Tokens<'_>, starts: &[&str]) -> bool {
    tokens.pragmas.iter().filter(|pragma| pragma.origin == Origin::Subject).any(|pragma| {
        let line = String::from_utf8_lossy(&tokens.text[pragma.span.clone()]);
        let words = line.split_whitespace().skip(1).collect::<Vec<_>>().join(" ");
        starts.iter().any(|start| words.starts_with(start))
    })
}

/// Inlining can repeat an `asm` label, decide a `__builtin_constant_p`, reach a function with the
/// `error` attribute, or call by name what was a virtual or an external function.
pub(crate) fn depends_on_optimiser(tokens: &Tokens<'_>, outline: &Outline) -> bool {
    let is_sign = |at: usize| {
        let (word, takes_text) = (tokens.word(at), tokens.word(at + 2).starts_with(b"\""));
        let bare = word.strip_prefix(b"__").unwrap_or(word);
        match bare.strip_suffix(b"__").unwrap_or(bare) {
            // The C library uses this one under `_FORTIFY_SOURCE`.
            b"error" if word == b"__error__" => true,
            _ if tokens.list[at].origin != Origin::Subject => false,
            b"error" | b"target" | b"target_clones" | b"section" => takes_text,
            b"extern" => tokens.word(at + 1) == b"template",
            b"asm" | b"virtual" | b"override" | b"final" | b"gnu_inline" | b"simd" | b"naked" => {
                true
            }
            b"builtin_constant_p" | b"builtin_object_size" | b"builtin_dynamic_object_size" => true,
            _ => false,
        }
    };
    (0..tokens.list.len()).any(is_sign)
        || overrides(tokens, outline)
        || has_pragma(tokens, &["GCC target", "GCC optimize", "omp declare"])
}

/// Whether a method of the subject's has the name of a virtual one, and so needs no keyword.
fn overrides(tokens: &Tokens<'_>, outline: &Outline) -> bool {
    let starts = (0..tokens.list.len()).filter(|at| tokens.word(*at) == b"virtual");
    let names: FxHashSet<_> =
        starts.filter_map(|at| tokens.name(Head::read(tokens, at).name?)).collect();
    let own = outline.declarations.iter().filter(|d| d.origin == Origin::Subject);
    let methods = own.flat_map(|d| &d.methods).filter(|method| !method.says(tokens, &[b"static"]));
    methods.filter_map(|method| tokens.name(method.name?)).any(|name| names.contains(&name))
}
