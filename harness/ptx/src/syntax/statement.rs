//! The operands of an instruction.

use super::lexer::{Lexer, Literal, Parsed, Token};

#[derive(Clone, Debug)]
pub(crate) enum Operand<'a> {
    /// A register, a label, or a symbol plus an offset.
    Name(&'a str, u64),
    /// `!p`
    Not(&'a str),
    /// `p|q`
    Pair(&'a str, &'a str),
    Literal(Literal),
    /// `[base+offset]`
    Address(Option<&'a str>, u64),
    /// `[base, {x, y}]`
    Indexed(Box<Operand<'a>>, Vec<Operand<'a>>),
    /// `{a, b}` or `(a, b)`
    List(Vec<Operand<'a>>),
}

impl<'a> Operand<'a> {
    /// The members of a list, or the operand alone.
    pub(crate) fn members(&self) -> &[Self] {
        match self {
            Self::List(members) => members,
            single => std::slice::from_ref(single),
        }
    }

    pub(crate) fn name(&self) -> Parsed<&'a str> {
        match *self {
            Self::Name(name, 0) => Ok(name),
            _ => Err("an operand that should be a name".to_owned()),
        }
    }
}

/// Parses what follows an opcode, with the semicolon.
pub(crate) fn operands<'a>(lexer: &mut Lexer<'a>) -> Parsed<Vec<Operand<'a>>> {
    list(lexer, b';', |lexer| {
        if lexer.mark(b'{') {
            list(lexer, b'}', single).map(Operand::List)
        } else if lexer.mark(b'(') {
            list(lexer, b')', single).map(Operand::List)
        } else {
            single(lexer)
        }
    })
}

/// Parses items between commas, and the mark that ends them.
pub(crate) fn list<'a, T>(
    lexer: &mut Lexer<'a>,
    end: u8,
    item: fn(&mut Lexer<'a>) -> Parsed<T>,
) -> Parsed<Vec<T>> {
    let mut items = Vec::new();
    while !lexer.mark(end) {
        if !items.is_empty() {
            lexer.expect(b',')?;
        }
        items.push(item(lexer)?);
    }
    Ok(items)
}

fn single<'a>(lexer: &mut Lexer<'a>) -> Parsed<Operand<'a>> {
    if lexer.at_literal() {
        return lexer.literal().map(Operand::Literal);
    }
    Ok(match lexer.next() {
        Token::Mark(b'!') => Operand::Not(lexer.word()?),
        Token::Mark(b'[') => {
            let mut address = if lexer.at_literal() {
                Operand::Address(None, lexer.integer()?)
            } else {
                Operand::Address(Some(lexer.word()?), lexer.offset()?)
            };
            if lexer.mark(b',') {
                lexer.expect(b'{')?;
                address = Operand::Indexed(Box::new(address), list(lexer, b'}', number_or_name)?);
            }
            lexer.expect(b']')?;
            address
        }
        Token::Word(name) if lexer.mark(b'|') => Operand::Pair(name, lexer.word()?),
        Token::Word(name) => Operand::Name(name, lexer.offset()?),
        other => return Err(other.instead_of("an operand")),
    })
}

fn number_or_name<'a>(lexer: &mut Lexer<'a>) -> Parsed<Operand<'a>> {
    if lexer.at_literal() {
        return lexer.literal().map(Operand::Literal);
    }
    Ok(Operand::Name(lexer.word()?, 0))
}
