//! The declarations of a source, each in its namespace.

use rustc_hash::FxHashSet;

use crate::{
    Origin,
    head::{Form, Head},
    lex::{Name, Tokens},
};

pub(crate) struct Declaration {
    pub(crate) head: Head,
    pub(crate) origin: Origin,
    /// The namespaces that one has to name to reach it: not the inline or unnamed ones.
    pub(crate) scope: Vec<Name>,
    /// Whether it is in `extern "C"`, where one name is one function in every namespace.
    pub(crate) has_c_linkage: bool,
    /// The member functions of a class that are used only by their names.
    pub(crate) methods: Vec<Head>,
    /// Whether it is a class with a static member that is made at load time.
    pub(crate) has_state: bool,
}

#[derive(Default)]
pub(crate) struct Outline {
    pub(crate) declarations: Vec<Declaration>,
    /// The tokens before which no namespace and no declaration is open.
    pub(crate) boundaries: FxHashSet<usize>,
}

impl Outline {
    /// None if its braces do not match.
    pub(crate) fn read(tokens: &Tokens<'_>) -> Option<Self> {
        let (mut outline, mut at) = (Self::default(), 0);
        let (mut scope, mut inline) = (Vec::new(), FxHashSet::default());
        // For each open brace: the length of `scope` outside it, and whether it is `extern "C"`.
        let mut open: Vec<(usize, bool)> = Vec::new();
        while at < tokens.list.len() {
            if open.is_empty() {
                outline.boundaries.insert(at);
            }
            let is_c = tokens.word(at + 1) == b"\"C\"";
            if tokens.word(at) == b"}" {
                scope.truncate(open.pop()?.0);
                at += 1;
            } else if tokens.word(at) == b"extern" && tokens.word(at + 2) == b"{" {
                open.push((scope.len(), is_c));
                at += 3;
            } else if let Some((names, after)) = namespace(tokens, at, &mut inline) {
                open.push((scope.len(), false));
                scope.extend(names);
                at = after;
            } else {
                let head = Head::read(tokens, at);
                let (methods, has_state) = members(tokens, &head);
                // What a subject's macro or file has a part in is the subject's.
                let origins = tokens.list[head.tokens.clone()].iter().map(|token| token.origin);
                let origin = origins.min()?;
                let has_c_linkage = is_c || open.iter().any(|(_, is_c)| *is_c);
                at = head.tokens.end;
                let scope = scope.clone();
                outline.declarations.push(Declaration {
                    head,
                    origin,
                    scope,
                    has_c_linkage,
                    methods,
                    has_state,
                });
            }
        }
        outline.boundaries.insert(at);
        open.is_empty().then_some(outline)
    }
}

/// The `methods` and `has_state` of a declaration.
fn members(tokens: &Tokens<'_>, class: &Head) -> (Vec<Head>, bool) {
    let (mut methods, mut has_state) = (Vec::new(), false);
    let Form::Class(Some(body)) = &class.form else { return (methods, has_state) };
    let mut at = body.start;
    while at < body.end {
        if matches!(tokens.word(at), b"public" | b"protected" | b"private") {
            at += 2;
            continue;
        }
        let member = Head::read(tokens, at);
        at = member.tokens.end;
        let says = |words: &[&[u8]]| member.says(tokens, words);
        let word = |name: Option<usize>| name.map(|at| tokens.word(at));
        let is_special = [word(class.name), Some(b"operator")].contains(&word(member.name));
        match member.form {
            // A table of virtual functions uses them all.
            Form::Function { .. } if says(&[b"virtual", b"override", b"final", b"friend"]) => {}
            Form::Function { .. } if !is_special => methods.push(member),
            Form::Variable { .. } => has_state |= says(&[b"inline"]) && !says(&[b"constexpr"]),
            _ => {}
        }
    }
    (methods, has_state)
}

/// The names that a namespace definition at `start` adds to the scope, and the token after its `{`.
fn namespace(
    tokens: &Tokens<'_>,
    start: usize,
    inline: &mut FxHashSet<Name>,
) -> Option<(Vec<Name>, usize)> {
    let mut is_inline = tokens.word(start) == b"inline";
    let mut at = start + usize::from(is_inline);
    (tokens.word(at) == b"namespace").then_some(())?;
    let mut names = Vec::new();
    loop {
        at += 1;
        match tokens.word(at) {
            b"{" => return Some((names, at + 1)),
            b"::" | b"__attribute__" => {}
            b"inline" => is_inline = true,
            b"(" | b"[" => at = tokens.after_group(at) - 1,
            _ if std::mem::take(&mut is_inline) => drop(inline.insert(tokens.name(at)?)),
            _ => names.extend(Some(tokens.name(at)?).filter(|name| !inline.contains(name))),
        }
    }
}
