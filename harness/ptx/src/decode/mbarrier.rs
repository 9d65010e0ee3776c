//! `mbarrier`.

use super::Statement;
use super::builder::{Builder, Value};
use crate::code::{Op, Signal};
use crate::syntax::lexer::Parsed;
use crate::syntax::statement::Operand;
use crate::syntax::types::Type;

impl<'a> Builder<'a> {
    pub(super) fn mbarrier(&mut self, s: &Statement<'a>) -> Parsed<()> {
        if s.has("pending_count") {
            let pending = self.read(s.operand(1)?, Type::B64)?.words().last().ok_or("no state")?;
            return self.write(s.operand(0)?, pending, Type::U32);
        }
        let at = usize::from(!matches!(s.operand(0)?, Operand::Address(..)));
        let (base, access) = self.address(s.operand(at)?, s.space(), 8)?;
        // The low word of a state is its phase.
        let mut number = match s.operands.get(at + 1) {
            Some(operand) => self.read(operand, Type::U32)?,
            None => self.word((s.name() != "cp" || s.has("noinc")).into()),
        };
        let names = ["async", "arrive", "arrive_drop", "init", "inval", "expect_tx", "complete_tx"];
        let signals = [
            Signal::TieCopies,
            Signal::Arrive,
            Signal::Drop,
            Signal::Init,
            Signal::Invalidate,
            Signal::ExpectBytes,
            Signal::CompleteBytes,
        ];
        let signal = s.which(&names).map_or(Signal::Test, |index| signals[index]);
        if s.has("expect_tx") && signal != Signal::ExpectBytes {
            self.emit(Op::Mbarrier(Signal::ExpectBytes, access), &[], &[base, number]);
            number = self.word(1);
        }
        let result: Option<Value> = (at == 1).then(|| self.fresh(signal != Signal::Test, true));
        self.emit(Op::Mbarrier(signal, access), result.as_slice(), &[base, number]);
        result.map_or(Ok(()), |result| self.write(s.operand(0)?, result, Type::B64))
    }
}
