//! The barrier of a cluster, and addresses in its other blocks.

use super::Statement;
use super::builder::{Builder, Value};
use crate::code::{Constant, Op, Signal};
use crate::memory::{rank_of, with_rank};
use crate::syntax::lexer::Parsed;
use crate::syntax::types::{Space, Type};

impl<'a> Builder<'a> {
    pub(super) fn cluster(&mut self, s: &Statement<'a>) -> Parsed<()> {
        match s.name() {
            "barrier" => {
                self.emit(
                    if s.has("wait") { Op::ClusterWait } else { Op::ClusterArrive },
                    &[],
                    &[],
                );
                Ok(())
            }
            "isspacep" => self.address_instruction(s),
            "st" => {
                let size = s.ty().bytes() * s.vector_length();
                self.load_or_store(s)?;
                let (base, access) = self.address(s.operand(2)?, Space::Shared, 8)?;
                let size = self.word(size);
                self.emit(Op::Mbarrier(Signal::CompleteBytes, access), &[], &[base, size]);
                Ok(())
            }
            "mapa" => {
                let inputs = [
                    self.read(s.operand(1)?, s.ty())?,
                    self.read(s.operand(2)?, Type::U32)?,
                    self.constant(Constant::RankStride),
                ];
                let address =
                    self.scalar(s.ty().is_wide(), &inputs, |[address, rank, stride, _]| {
                        address >> 32 << 32
                            | u64::from(with_rank(address as u32, rank as u32, stride as u32))
                    });
                self.write(s.operand(0)?, address, s.ty())
            }
            _ => {
                let inputs =
                    [self.read(s.operand(1)?, Type::U32)?, self.constant(Constant::RankStride)];
                let rank = self.scalar(false, &inputs, |[address, stride, ..]| {
                    rank_of(address as u32, stride as u32).into()
                });
                self.write(s.operand(0)?, rank, Type::U32)
            }
        }
    }

    /// Whether an address that `is_shared` is in the thread's own block.
    pub(super) fn in_own_block(&mut self, address: Value, is_shared: Value) -> Value {
        let [stride, rank] = [Constant::RankStride, Constant::Rank].map(|it| self.constant(it));
        self.scalar(
            false,
            &[address.narrow(), stride, rank, is_shared],
            |[address, stride, rank, is_shared]| {
                (is_shared != 0 && rank_of(address as u32, stride as u32) == rank as u32).into()
            },
        )
    }
}
