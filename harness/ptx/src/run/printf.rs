//! `printf`. As with a card, the host's C library formats each argument.

use std::ffi::{CString, c_char, c_int};

use super::Outcome;
use super::address::Stack;
use super::block::Block;
use super::warp::Step;
use crate::Stop;
use crate::syntax::types::Space;

/// What a block prints beyond this is lost, as when a card's buffer is full.
const MAX_PRINTED: usize = 8 << 20;
/// The most that one conversion prints.
const MAX_FIELD: usize = 4096;

unsafe extern "C" {
    fn snprintf(buffer: *mut u8, size: usize, format: *const c_char, ...) -> c_int;
}

enum Argument {
    Int(c_int),
    Long(u64),
    Double(f64),
    Text(Option<CString>),
}

impl Block<'_> {
    /// Prints for the one lane of the step. Returns the number of arguments.
    pub(super) fn printf(
        &mut self,
        stack: Stack<'_, '_>,
        step: Step<'_>,
        format: u64,
        mut arguments: u64,
    ) -> Outcome<i32> {
        let Some(format) = self.c_string(stack, step, format)? else { return Ok(-1) };
        let (mut rest, mut text, mut count) = (format.as_bytes(), Vec::new(), 0);
        let mut next = |size: u32| -> Outcome<u64> {
            let address = arguments.next_multiple_of(size.into());
            (arguments, count) = (address + u64::from(size), count + 1);
            Ok(self
                .range(stack, step, Space::Generic, address, size, false)?
                .number(0, size as usize))
        };
        while let Some(start) = rest.iter().position(|&byte| byte == b'%') {
            text.extend(&rest[..start]);
            rest = &rest[start + 1..];
            let mut specification = "%".to_owned();
            while let [byte @ (b'#' | b' ' | b'+' | b'-' | b'.' | b'*' | b'0'..=b'9'), after @ ..] =
                rest
            {
                match byte {
                    // A card misreads a precision that is an argument, and `z` and `hh` too.
                    b'*' if specification.contains('.') => break,
                    b'*' => specification += &(next(4)? as i32).to_string(),
                    _ => specification.push(char::from(*byte)),
                }
                rest = after;
            }
            let (length, after) =
                rest.split_at(rest.iter().take_while(|byte| b"hl".contains(byte)).count());
            let argument = match (length, after.first()) {
                (b"", Some(b'%')) => {
                    text.push(b'%');
                    rest = &after[1..];
                    continue;
                }
                (b"" | b"h", Some(b'd' | b'i' | b'o' | b'u' | b'x' | b'X')) | (b"", Some(b'c')) => {
                    Argument::Int(next(4)? as c_int)
                }
                (b"l" | b"ll", Some(b'd' | b'i' | b'o' | b'u' | b'x' | b'X'))
                | (b"", Some(b'p')) => Argument::Long(next(8)?),
                (b"" | b"l", Some(b'a' | b'A' | b'e' | b'E' | b'f' | b'F' | b'g' | b'G')) => {
                    Argument::Double(f64::from_bits(next(8)?))
                }
                (b"", Some(b's')) => Argument::Text(self.c_string(stack, step, next(8)?)?),
                _ => {
                    let what = format!("the format {format:?} of printf{}", self.at(step.site));
                    return Err(Box::new(Stop::Unsupported(what)));
                }
            };
            specification.extend(rest[..=length.len()].iter().copied().map(char::from));
            text.extend(convert(specification, &argument));
            rest = &after[1..];
        }
        if self.printed.len() < MAX_PRINTED {
            self.printed.extend(text.iter().chain(rest));
        }
        Ok(count)
    }

    /// The text at an address, unless that is null.
    fn c_string(
        &self,
        stack: Stack<'_, '_>,
        step: Step<'_>,
        address: u64,
    ) -> Outcome<Option<CString>> {
        if address == 0 {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        loop {
            let next = address.wrapping_add(bytes.len() as u64);
            match self.range(stack, step, Space::Generic, next, 1, false)?.number(0, 1) {
                0 => return Ok(CString::new(bytes).ok()),
                byte => bytes.push(byte as u8),
            }
        }
    }
}

/// `specification` must be one conversion that takes this kind of argument.
fn convert(specification: String, argument: &Argument) -> Vec<u8> {
    let (specification, mut field) = (specification + "\0", vec![0; MAX_FIELD]);
    let (buffer, format) = (field.as_mut_ptr(), specification.as_ptr().cast());
    // SAFETY: the buffer has this size, and the format is a C string that takes just this argument.
    let length = unsafe {
        match argument {
            Argument::Int(number) => snprintf(buffer, MAX_FIELD, format, *number),
            Argument::Long(number) => snprintf(buffer, MAX_FIELD, format, *number),
            Argument::Double(number) => snprintf(buffer, MAX_FIELD, format, *number),
            Argument::Text(text) => {
                snprintf(buffer, MAX_FIELD, format, text.as_deref().unwrap_or(c"(null)").as_ptr())
            }
        }
    };
    field.truncate((length.max(0) as usize).min(MAX_FIELD - 1));
    field
}
