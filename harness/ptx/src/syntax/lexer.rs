//! Tokens and literals.

use super::types::Type;

/// An error is a message; the caller knows the position.
pub(crate) type Parsed<T> = Result<T, String>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Token<'a> {
    /// A name, a number, a directive, or an opcode with its modifiers.
    Word(&'a str),
    Quoted(&'a str),
    Mark(u8),
    End,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Literal {
    Integer(u64),
    Single(u32),
    Double(f64),
}

impl Literal {
    /// The bits that it stands for as a value of this type.
    pub(crate) fn bits(self, ty: Type) -> Parsed<u64> {
        Ok(match (self, ty) {
            (Self::Integer(value), Type::Pred) => u64::from(value != 0),
            (Self::Integer(value), _) if value == 0 || !ty.is_float() => value,
            (Self::Single(bits), Type::F64) => f64::from(f32::from_bits(bits)).to_bits(),
            (Self::Single(bits), _) if ty.bytes() == 4 => bits.into(),
            (Self::Double(value), Type::F32) => (value as f32).to_bits().into(),
            (Self::Double(value), _) if ty.bytes() == 8 => value.to_bits(),
            _ => return Err(format!("a literal that is no .{}", ty.name())),
        })
    }

    fn parse(word: &str) -> Option<Self> {
        let integer = |digits: &str, radix| {
            u64::from_str_radix(digits.trim_end_matches('U'), radix).ok().map(Self::Integer)
        };
        match word.split_at_checked(2) {
            Some(("0x" | "0X", digits)) => integer(digits, 16),
            Some(("0b" | "0B", digits)) => integer(digits, 2),
            Some(("0f" | "0F", digits)) => u32::from_str_radix(digits, 16).ok().map(Self::Single),
            Some(("0d" | "0D", digits)) => {
                u64::from_str_radix(digits, 16).ok().map(f64::from_bits).map(Self::Double)
            }
            _ if word.contains(['.', 'e', 'E']) => word.parse().ok().map(Self::Double),
            _ => integer(word, if word.starts_with('0') { 8 } else { 10 }),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Lexer<'a> {
    text: &'a str,
    pub(crate) at: usize,
}

impl<'a> Lexer<'a> {
    pub(crate) fn new(text: &'a str, at: usize) -> Self {
        Self { text, at }
    }

    pub(crate) fn line(&self) -> usize {
        1 + self.text.bytes().take(self.at).filter(|&byte| byte == b'\n').count()
    }

    fn byte(&self, ahead: usize) -> Option<u8> {
        self.text.as_bytes().get(self.at + ahead).copied()
    }

    /// Moves just past `end`, or to the end of the text.
    fn skip_past(&mut self, end: &str) {
        let found = self.text.get(self.at..).and_then(|rest| rest.find(end));
        self.at = found.map_or(self.text.len(), |offset| self.at + offset + end.len());
    }

    /// Moves past any further words between commas.
    pub(crate) fn skip_options(&mut self) -> Parsed<()> {
        while self.mark(b',') {
            self.word()?;
        }
        Ok(())
    }

    pub(crate) fn next(&mut self) -> Token<'a> {
        loop {
            let Some(first) = self.byte(0) else { return Token::End };
            let start = self.at;
            self.at += 1;
            match (first, self.byte(0)) {
                (b'/', Some(b'/')) => self.skip_past("\n"),
                (b'/', Some(b'*')) => {
                    self.at += 1;
                    self.skip_past("*/");
                }
                (b'"', _) => {
                    self.skip_past("\"");
                    return Token::Quoted(self.text[start + 1..self.at].trim_end_matches('"'));
                }
                _ if first.is_ascii_whitespace() => {}
                _ if first.is_ascii_alphanumeric() || b"_$%.".contains(&first) => {
                    self.finish_word(first);
                    return Token::Word(&self.text[start..self.at]);
                }
                _ => return Token::Mark(first),
            }
        }
    }

    fn finish_word(&mut self, first: u8) {
        let start = self.at - 1;
        while let Some(byte) = self.byte(0) {
            let exponent = || {
                let digits = self.text[start..self.at].strip_suffix(['e', 'E']);
                digits.is_some_and(|all| all.bytes().all(|b| b.is_ascii_digit() || b == b'.'))
            };
            self.at += match byte {
                b'_' | b'$' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => 1,
                // `.reg.b16` is two directives, but `mov.b16` is one opcode.
                b'.' if first != b'.' => 1,
                b':' if self.byte(1) == Some(b':') => 2,
                b'+' | b'-' if first.is_ascii_digit() && exponent() => 1,
                _ => break,
            };
        }
    }

    pub(crate) fn peek(&self) -> Token<'a> {
        self.clone().next()
    }

    /// Takes the next token if it is this one.
    pub(crate) fn take(&mut self, token: Token<'_>) -> bool {
        let mut ahead = self.clone();
        let found = ahead.next() == token;
        if found {
            *self = ahead;
        }
        found
    }

    pub(crate) fn mark(&mut self, mark: u8) -> bool {
        self.take(Token::Mark(mark))
    }

    pub(crate) fn expect(&mut self, mark: u8) -> Parsed<()> {
        match self.next() {
            Token::Mark(found) if found == mark => Ok(()),
            other => Err(other.instead_of(&format!("`{}`", char::from(mark)))),
        }
    }

    pub(crate) fn word(&mut self) -> Parsed<&'a str> {
        match self.next() {
            Token::Word(word) => Ok(word),
            other => Err(other.instead_of("a name")),
        }
    }

    /// Takes the next token if it starts with a dot, and returns what follows the dot.
    pub(crate) fn directive(&mut self) -> Option<&'a str> {
        let Token::Word(word) = self.peek() else { return None };
        word.strip_prefix('.').inspect(|_| _ = self.next())
    }

    pub(crate) fn at_literal(&self) -> bool {
        match self.peek() {
            Token::Word(word) => word.as_bytes()[0].is_ascii_digit(),
            other => other == Token::Mark(b'-'),
        }
    }

    pub(crate) fn literal(&mut self) -> Parsed<Literal> {
        let negative = self.mark(b'-');
        let token = self.next();
        let literal = if let Token::Word(word) = token { Literal::parse(word) } else { None };
        Ok(match literal.ok_or_else(|| token.instead_of("a number"))? {
            Literal::Integer(value) if negative => Literal::Integer(value.wrapping_neg()),
            Literal::Single(bits) if negative => Literal::Single(bits ^ 1 << 31),
            Literal::Double(value) if negative => Literal::Double(-value),
            literal => literal,
        })
    }

    pub(crate) fn integer(&mut self) -> Parsed<u64> {
        match self.literal()? {
            Literal::Integer(value) => Ok(value),
            _ => Err("expected an integer".to_owned()),
        }
    }

    /// Any `+ N` and `- N` that follow, summed.
    pub(crate) fn offset(&mut self) -> Parsed<u64> {
        let mut sum = 0u64;
        while self.mark(b'+') || self.peek() == Token::Mark(b'-') {
            sum = sum.wrapping_add(self.integer()?);
        }
        Ok(sum)
    }

    /// Moves past the next `mark`.
    pub(crate) fn skip_to(&mut self, mark: u8) {
        while ![Token::Mark(mark), Token::End].contains(&self.next()) {}
    }

    /// Moves past the brace that closes the one just taken.
    pub(crate) fn skip_block(&mut self) -> Parsed<()> {
        let mut depth = 1usize;
        while depth > 0 {
            let rest = &self.text.as_bytes()[self.at..];
            let plain = rest.iter().position(|byte| matches!(byte, b'{' | b'}' | b'/' | b'"'));
            self.at += plain.unwrap_or(rest.len());
            match self.next() {
                Token::Mark(b'{') => depth += 1,
                Token::Mark(b'}') => depth -= 1,
                Token::End => return Err(Token::End.instead_of("`}`")),
                _ => {}
            }
        }
        Ok(())
    }
}

impl Token<'_> {
    pub(crate) fn instead_of(self, expected: &str) -> String {
        match self {
            Token::Word(text) | Token::Quoted(text) => {
                format!("expected {expected}, found `{text:.60}`")
            }
            Token::Mark(mark) => format!("expected {expected}, found `{}`", mark.escape_ascii()),
            Token::End => format!("expected {expected}, found the end of the text"),
        }
    }
}
