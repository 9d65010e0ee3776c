//! Declarations of variables and parameters, with their initial values.

use super::lexer::{Lexer, Parsed, Token};
use super::types::{Space, Type};

/// No variable is larger, so that sums of sizes cannot overflow.
const LARGEST: u64 = 1 << 32;

#[derive(Clone, Debug)]
pub(crate) struct Variable {
    pub(crate) name: String,
    /// Where it is declared in the text, which tells it from any other of that name.
    pub(crate) position: usize,
    /// Which of the linked texts it is in.
    pub(crate) unit: usize,
    pub(crate) space: Space,
    pub(crate) size: usize,
    pub(crate) align: usize,
    /// Defined elsewhere. In shared memory, that makes it the launch's dynamic part.
    pub(crate) external: bool,
    /// `__managed__`, so that the host reaches it too.
    pub(crate) managed: bool,
    /// Its first bytes; the rest are zero.
    pub(crate) initial: Vec<u8>,
    pub(crate) pointers: Vec<Pointer>,
}

/// Bytes of an initial value that come from the address of a variable or a function.
#[derive(Clone, Debug)]
pub(crate) struct Pointer {
    pub(crate) at: usize,
    pub(crate) bytes: usize,
    pub(crate) symbol: String,
    pub(crate) offset: u64,
    pub(crate) shift: u32,
}

impl Variable {
    /// The position of [`Self::reserved`].
    pub(crate) const RESERVED: usize = usize::MAX;

    /// The shared memory that the system keeps beside a block's own, for cooperative groups.
    pub(crate) fn reserved() -> Self {
        let declaration = &mut Lexer::new(".align 16 .b8 reserved[1024]", 0);
        let variable = Self::parse(declaration, Space::Shared).expect("it is a declaration");
        Self { position: Self::RESERVED, ..variable }
    }

    /// Parses what follows the state space, up to the comma or the semicolon.
    pub(crate) fn parse(lexer: &mut Lexer<'_>, space: Space) -> Parsed<Self> {
        let (mut ty, mut align, mut width, mut pointer, mut opaque) = (None, None, 1, false, false);
        let mut managed = false;
        while let Some(directive) = lexer.directive() {
            match directive {
                // After `.ptr`, the alignment is that of what it points to.
                "align" if pointer => _ = lexer.integer()?,
                "align" => align = Some(lexer.integer()?),
                "ptr" => pointer = true,
                "v2" => width = 2,
                "v4" => width = 4,
                "b128" => (ty, width) = (Some(Type::B64), 2),
                "attribute" => {
                    managed |= lexer.mark(b'(') && lexer.directive() == Some("managed");
                    lexer.skip_to(b')');
                }
                "texref" | "samplerref" | "surfref" => (ty, opaque) = (Some(Type::B64), true),
                other => ty = Type::named(other).or(ty),
            }
        }
        let (name, position) = (lexer.word()?.to_owned(), lexer.at);
        let ty = ty.ok_or_else(|| format!("`{name}` has no known type"))?;
        let mut size = u64::from(ty.bytes()) * width;
        let align = align.unwrap_or(size);
        let mut dimensions = 0;
        while lexer.mark(b'[') {
            let length = if lexer.at_literal() { lexer.integer()? } else { 0 };
            size = size.saturating_mul(length);
            dimensions += 1;
            lexer.expect(b']')?;
        }
        if size >= LARGEST || align >= LARGEST || !align.is_power_of_two() {
            return Err(format!("`{name}` has an impossible size or alignment"));
        }
        let mut variable = Self {
            name,
            position,
            unit: 0,
            space,
            size: size as usize,
            align: align as usize,
            external: opaque,
            managed,
            initial: Vec::new(),
            pointers: Vec::new(),
        };
        if lexer.mark(b'=') {
            variable.parse_values(lexer, ty)?;
            let given = variable.initial.len();
            if size == 0 {
                variable.size = given;
            } else if given > variable.size || (dimensions > 1 && given < variable.size) {
                return Err(format!("the initial value of `{}` does not fit", variable.name));
            }
        }
        Ok(variable)
    }

    fn parse_values(&mut self, lexer: &mut Lexer<'_>, ty: Type) -> Parsed<()> {
        let mut depth = 0usize;
        loop {
            while lexer.mark(b'{') {
                depth += 1;
            }
            if lexer.peek() != Token::Mark(b'}') {
                let bits = self.parse_value(lexer, ty)?;
                self.initial.extend(&bits.to_le_bytes()[..ty.bytes() as usize]);
            }
            while depth > 0 && lexer.mark(b'}') {
                depth -= 1;
            }
            if depth == 0 {
                return Ok(());
            }
            lexer.expect(b',')?;
        }
    }

    /// A literal, an address, or one byte of an address, as in `0xFF00(generic(name)+4)`.
    fn parse_value(&mut self, lexer: &mut Lexer<'_>, ty: Type) -> Parsed<u64> {
        let mut mask = None;
        if lexer.at_literal() {
            let bits = lexer.literal()?.bits(ty)?;
            if !lexer.mark(b'(') {
                return Ok(bits);
            }
            mask = Some(bits);
        }
        let mut symbol = lexer.word()?;
        if symbol == "generic" && lexer.mark(b'(') {
            symbol = lexer.word()?;
            lexer.expect(b')')?;
        }
        self.pointers.push(Pointer {
            at: self.initial.len(),
            bytes: ty.bytes() as usize,
            symbol: symbol.to_owned(),
            offset: lexer.offset()?,
            shift: mask.map_or(0, |mask| mask.trailing_zeros() % 64),
        });
        if mask.is_some() {
            lexer.expect(b')')?;
        }
        Ok(0)
    }
}
