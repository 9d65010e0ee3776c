//! Which of the library's declarations the rest of a source can reach.
//!
//! Names are compared as words, without scopes or overloads, so more is kept than a compiler would
//! look at, and never less.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    Origin,
    head::{Form, Head, is_keyword},
    lex::{Name, Tokens},
    outline::{Declaration, Outline},
};

/// What the language looks up without a word of the source.
const IMPLICIT: [&[u8]; 7] =
    [b"std", b"begin", b"end", b"get", b"tuple_size", b"tuple_element", b"initializer_list"];

/// Something that kept code does. Every use of a name but a call after `.` or `->` is both of the
/// first two.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Use {
    Free(Name),
    Member(Name),
    /// The declaration that starts at this token is kept.
    Kept(usize),
}

/// A declaration, or a method in its class.
struct Part<'o> {
    head: &'o Head,
    within: &'o Declaration,
    /// How many uses it still waits for.
    missing: usize,
}

#[derive(Default)]
struct Search<'o> {
    parts: Vec<Part<'o>>,
    seen: FxHashSet<Use>,
    waiting: FxHashMap<Use, Vec<usize>>,
    /// The parts that are kept and not yet read.
    unread: Vec<usize>,
}

/// The tokens before `end` that nothing reaches, in order.
pub(crate) fn unreached(tokens: &Tokens<'_>, outline: &Outline, end: usize) -> Vec<Range<usize>> {
    let mut search = Search::default();
    for within in &outline.declarations {
        let (head, is_known) = (&within.head, within.head.tokens.end <= end);
        let may_go = |head: &Head| {
            within.origin == Origin::Library
                && is_known
                && !head.is_emitted
                && !is_bound_to_pragma(tokens, head)
        };
        let needs = (may_go(head) && !within.has_state).then(|| needs(tokens, within));
        search.add(head, within, needs.flatten().unwrap_or_default());
        for method in &within.methods {
            // A class template's methods are all declared anew with the subject's arguments.
            let is_optional = may_go(method) && !head.has_parameters;
            let name = method.name.and_then(|at| tokens.name(at)).filter(|_| is_optional);
            let needs = name.map(Use::Member).into_iter().chain([Use::Kept(head.tokens.start)]);
            search.add(method, within, needs.collect());
        }
    }
    for name in IMPLICIT.iter().filter_map(|word| tokens.names.get(word)) {
        search.mention(*name as Name);
    }
    while let Some(index) = search.unread.pop() {
        search.read(tokens, index);
    }
    let (mut spans, mut covered) = (Vec::new(), 0);
    for Part { head, missing, .. } in search.parts {
        if missing > 0 && head.tokens.start >= covered {
            covered = head.tokens.end;
            spans.push(head.tokens.clone());
        }
    }
    spans
}

impl<'o> Search<'o> {
    fn add(&mut self, head: &'o Head, within: &'o Declaration, needs: Vec<Use>) {
        let index = self.parts.len();
        self.parts.push(Part { head, within, missing: needs.len() });
        self.unread.extend(needs.is_empty().then_some(index));
        needs.into_iter().for_each(|need| self.waiting.entry(need).or_default().push(index));
    }

    /// Notes all that a kept part uses.
    fn read(&mut self, tokens: &Tokens<'_>, index: usize) {
        let Part { head, within, .. } = self.parts[index];
        let is_method = head.tokens != within.head.tokens;
        let is_own = within.origin == Origin::Subject;
        within.scope.iter().for_each(|name| self.mention(*name));
        self.see(Use::Kept(head.tokens.start));
        let mut methods = within.methods.iter().filter(|_| !is_method).peekable();
        let mut at = head.tokens.start;
        while at < head.tokens.end {
            if let Some(method) = methods.next_if(|method| method.tokens.start == at) {
                at = method.tokens.end;
                continue;
            }
            // Only a call counts as a member's, since `->` also stands before a return type.
            let is_call = matches!(tokens.before(at), b"." | b"->") && tokens.word(at + 1) == b"(";
            let is_declarator = head.name == Some(at) && (is_method || is_defined_outside(head));
            match tokens.name(at) {
                Some(_) if !is_own && is_declarator && is_method => {}
                Some(name) if !is_own && (is_call || is_declarator) => self.see(Use::Member(name)),
                Some(name) => self.mention(name),
                None => {}
            }
            at += 1;
        }
    }

    fn mention(&mut self, name: Name) {
        self.see(Use::Free(name));
        self.see(Use::Member(name));
    }

    fn see(&mut self, found: Use) {
        if self.seen.insert(found) {
            for index in self.waiting.remove(&found).unwrap_or_default() {
                self.parts[index].missing -= 1;
                self.unread.extend((self.parts[index].missing == 0).then_some(index));
            }
        }
    }
}

/// Whether it defines a function that a class or another namespace declares.
fn is_defined_outside(head: &Head) -> bool {
    head.owner.is_some() && matches!(head.form, Form::Function { .. })
}

/// The uses that together make a declaration matter. None if it matters anyway, since it emits code
/// or was not understood.
fn needs(tokens: &Tokens<'_>, declaration: &Declaration) -> Option<Vec<Use>> {
    let head = &declaration.head;
    if head.form == Form::Assertion {
        // It has been seen to hold, and nothing can use it.
        return Some(vec![Use::Kept(head.tokens.start)]);
    }
    let at = head.name?;
    let says = |words: &[&[u8]]| head.says(tokens, words);
    let is_inline = says(&[b"inline", b"__inline__", b"__inline", b"constexpr"]);
    let emits_nothing = match head.form {
        Form::Class(_) | Form::Alias => true,
        Form::Function { has_body: true } => head.has_parameters || is_inline,
        // `static const T x(y);` is a variable.
        Form::Function { has_body: false } => {
            head.has_parameters
                || matches!(tokens.before(at), b"&" | b"*")
                || !says(&[b"static", b"const", b"inline", b"thread_local"])
        }
        Form::Variable { has_value } => {
            head.has_parameters || says(&[b"constexpr"]) || (!has_value && says(&[b"extern"]))
        }
        Form::Assertion | Form::Other => false,
    };
    emits_nothing.then_some(())?;

    let name = (tokens.word(at) != b"operator").then(|| tokens.name(at)).flatten();
    let Some(owner) = head.owner else {
        let scope = declaration.scope.iter().filter(|_| !declaration.has_c_linkage);
        return Some(scope.copied().chain(name).map(Use::Free).collect());
    };
    let class = tokens.name(owner).filter(|_| !is_keyword(tokens.word(owner)));
    let member = name.filter(|_| name != class).map(Use::Member);
    Some(class.map(Use::Free).into_iter().chain(member).collect())
}

/// Whether a pragma that is about this declaration would pass to the next one without it.
fn is_bound_to_pragma(tokens: &Tokens<'_>, head: &Head) -> bool {
    let span = &head.tokens;
    let first = tokens.pragmas.partition_point(|pragma| pragma.before < span.start);
    let pragmas = tokens.pragmas[first..].iter().take_while(|pragma| pragma.before < span.end);
    pragmas.map(|pragma| &tokens.text[pragma.span.clone()]).any(|line| {
        let sets_state =
            [&b"#pragma GCC diagnostic"[..], b"#pragma GCC visibility", b"#pragma nv_diag"];
        !sets_state.iter().any(|start| line.starts_with(start))
    })
}
