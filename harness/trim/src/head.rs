//! Reads one declaration far enough to know where it ends and what it declares.

use std::ops::Range;

use crate::lex::Tokens;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Form {
    /// With the tokens of its members, if it is a definition.
    Class(Option<Range<usize>>),
    Function {
        has_body: bool,
    },
    Variable {
        has_value: bool,
    },
    /// A `typedef`, an alias, a using-declaration or a scoped enumeration: one name and no code.
    Alias,
    Assertion,
    /// Anything else, and whatever was not understood.
    #[default]
    Other,
}

#[derive(Debug, Default)]
pub(crate) struct Head {
    pub(crate) tokens: Range<usize>,
    pub(crate) form: Form,
    /// The token that it declares, which is `operator` for an operator.
    pub(crate) name: Option<usize>,
    /// The name before the last `::` in front of that.
    pub(crate) owner: Option<usize>,
    pub(crate) has_parameters: bool,
    pub(crate) is_specialization: bool,
    /// Whether an attribute has the compiler emit it, used or not.
    pub(crate) is_emitted: bool,
    /// The tokens outside all brackets, up to the name.
    specifiers: Vec<usize>,
}

/// These are followed by brackets that declare nothing.
const WITH_OPERANDS: [&[u8]; 7] = [
    b"__attribute__",
    b"__attribute",
    b"alignas",
    b"decltype",
    b"explicit",
    b"__typeof__",
    b"__decltype",
];
const EMITTING: [&[u8]; 6] =
    [b"constructor", b"destructor", b"used", b"alias", b"ifunc", b"global"];

impl Head {
    pub(crate) fn read(tokens: &Tokens<'_>, start: usize) -> Self {
        let mut head = Self::default();
        let end = head.parse(tokens, start).unwrap_or_else(|| {
            head.form = Form::Other;
            end_of_unknown(tokens, start)
        });
        head.tokens = start..end.max(start + 1);
        head
    }

    pub(crate) fn says(&self, tokens: &Tokens<'_>, words: &[&[u8]]) -> bool {
        self.specifiers.iter().any(|at| words.contains(&tokens.word(*at)))
    }

    fn parse(&mut self, tokens: &Tokens<'_>, mut at: usize) -> Option<usize> {
        let (mut qualifier, mut has_arguments) = (None, false);
        loop {
            let (word, next) = (tokens.word(at), tokens.word(at + 1));
            let is_class = || {
                let mut keys = self.specifiers.iter().rev().map(|at| tokens.word(*at));
                keys.nth(1).is_some_and(|key| matches!(key, b"class" | b"struct" | b"union"))
            };
            match word {
                b"template" if next == b"<" => {
                    let end = tokens.after_arguments(at + 1)?;
                    self.is_specialization |= end == at + 3;
                    self.has_parameters |= end > at + 3;
                    at = end - 1;
                }
                b"template" | b"requires" | b"concept" | b"namespace" | b"," | b"}" | b"" => {
                    return None;
                }
                b"static_assert" => return self.ends(Form::Assertion, tokens, at),
                b"enum" if matches!(next, b"class" | b"struct") => {
                    self.name = Some(at + 2);
                    let is_plain = matches!(tokens.word(at + 3), b"{" | b":" | b";");
                    let end = self.ends(Form::Alias, tokens, at)?;
                    return (is_plain && tokens.before(end - 1) == b"}").then_some(end);
                }
                b"enum" => return None,
                _ if (word, next) == (b"[", b"[")
                    || (next == b"(" && WITH_OPERANDS.contains(&word)) =>
                {
                    let end = tokens.after_group(at + usize::from(next == b"("));
                    let plain = |word: &[u8]| {
                        let bare = word.strip_prefix(b"__").and_then(|w| w.strip_suffix(b"__"));
                        !EMITTING.contains(&bare.unwrap_or(word))
                    };
                    self.is_emitted |= !(at..end).all(|at| plain(tokens.word(at)));
                    at = end - 1;
                }
                b"operator" => {
                    (self.name, self.owner) = (Some(at), qualifier);
                    let open =
                        (at + 2..).find(|at| matches!(tokens.word(*at), b"(" | b";" | b""))?;
                    return (tokens.word(open) == b"(").then(|| self.function(tokens, open))?;
                }
                b"<" if self.name.is_some() && tokens.name(at - 1).is_some() => {
                    (at, has_arguments) = (tokens.after_arguments(at)? - 1, true);
                }
                b"::" => qualifier = self.name.or(Some(at)),
                b"final" => {}
                b"{" | b":" | b";"
                    if is_class() && !self.says(tokens, &[b"typedef", b"friend"]) =>
                {
                    self.is_specialization |= has_arguments;
                    return self.class(tokens, at);
                }
                b"(" if self.says(tokens, &[b"typedef"]) || matches!(next, b"*" | b"&") => {
                    return None;
                }
                b"(" => return self.function(tokens, at),
                b"=" | b";" if self.says(tokens, &[b"typedef", b"using"]) => {
                    // `using a::b;` declares a `b` of its own.
                    self.owner = None;
                    return self.ends(Form::Alias, tokens, at);
                }
                b"=" | b"{" | b"[" | b";" => {
                    self.is_specialization |= has_arguments;
                    return self.ends(Form::Variable { has_value: word != b";" }, tokens, at);
                }
                _ if tokens.name(at).is_some() => {
                    self.owner = qualifier.take();
                    // A qualified name counts as one specifier.
                    if self.owner.is_some_and(|owner| self.specifiers.last() == Some(&owner))
                        && !is_keyword(tokens.word(self.owner?))
                    {
                        self.specifiers.pop();
                    }
                    self.specifiers.push(at);
                    (self.name, has_arguments) = (Some(at), false);
                }
                _ => {}
            }
            at += 1;
        }
    }

    /// Ends at the next `;`. A second declarator is not understood.
    fn ends(&mut self, form: Form, tokens: &Tokens<'_>, mut at: usize) -> Option<usize> {
        loop {
            at = match tokens.word(at) {
                b";" => break,
                b"(" | b"[" | b"{" => tokens.after_group(at),
                b"<" => tokens.after_arguments(at).unwrap_or(at + 1),
                b"," | b"}" | b"" => return None,
                _ => at + 1,
            };
        }
        self.form = form;
        Some(at + 1)
    }

    fn class(&mut self, tokens: &Tokens<'_>, mut at: usize) -> Option<usize> {
        loop {
            at = match tokens.word(at) {
                b";" => return self.ends(Form::Class(None), tokens, at),
                b"{" => break,
                b"(" => tokens.after_group(at),
                b"<" => tokens.after_arguments(at)?,
                b"}" | b"" => return None,
                _ => at + 1,
            };
        }
        let end = tokens.after_group(at);
        self.form = Form::Class(Some(at + 1..end - 1));
        (tokens.word(end) == b";").then_some(end + 1)
    }

    fn function(&mut self, tokens: &Tokens<'_>, open: usize) -> Option<usize> {
        let (mut at, mut initializes) = (tokens.after_group(open), false);
        (!is_keyword(tokens.word(self.name?))).then_some(())?;
        loop {
            at = match tokens.word(at) {
                b";" => return self.ends(Form::Function { has_body: false }, tokens, at),
                b"{" if initializes && !matches!(tokens.before(at), b")" | b"}" | b"...") => {
                    tokens.after_group(at)
                }
                b"{" => break,
                b"(" | b"[" => tokens.after_group(at),
                b"<" => tokens.after_arguments(at)?,
                b"," if !initializes => return None,
                b"try" | b"requires" | b"}" | b"" => return None,
                word => {
                    initializes |= word == b":";
                    self.specifiers.extend(matches!(word, b"override" | b"final").then_some(at));
                    at + 1
                }
            };
        }
        self.form = Form::Function { has_body: true };
        Some(tokens.after_group(at))
    }
}

/// Words that stand before a name, and so are none.
pub(crate) fn is_keyword(word: &[u8]) -> bool {
    const WORDS: &str = "auto bool char class const constexpr double extern float friend inline int \
        long short signed static struct typedef typename union unsigned using virtual void volatile";
    WORDS.as_bytes().split(|byte| *byte == b' ').any(|keyword| keyword == word)
}

/// The first `;`, or a `}` after which a declaration cannot go on.
fn end_of_unknown(tokens: &Tokens<'_>, mut at: usize) -> usize {
    loop {
        at = match tokens.word(at) {
            b";" => return at + 1,
            b"}" | b"" => return at,
            b"(" | b"[" => tokens.after_group(at),
            b"{" => match tokens.after_group(at) {
                end if tokens.word(end) == b"catch" => end,
                end if tokens.name(end).is_some() || tokens.word(end) == b"[" => return end,
                end => end,
            },
            _ => at + 1,
        };
    }
}
