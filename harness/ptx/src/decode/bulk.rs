//! `cp.async.bulk`, which is Hopper's tensor memory accelerator.

use super::Statement;
use super::builder::Builder;
use crate::code::{Bulk, Direction, Op, Queue};
use crate::syntax::lexer::Parsed;
use crate::syntax::statement::Operand;
use crate::syntax::types::{Space, Type};

impl<'a> Builder<'a> {
    pub(super) fn bulk(&mut self, s: &Statement<'a>) -> Parsed<()> {
        let op = if s.has("commit_group") {
            Op::CommitCopies(Queue::Bulk)
        } else if s.has("wait_group") {
            Op::AwaitCopies(Queue::Bulk, s.immediate(0)?)
        } else if s.parts.contains(&"prefetch") {
            Op::Nothing
        } else {
            return self.bulk_copy(s);
        };
        self.emit(op, &[], &[]);
        Ok(())
    }

    fn bulk_copy(&mut self, s: &Statement<'a>) -> Parsed<()> {
        let directions = [Direction::Add, Direction::Store];
        let direction =
            s.which(&["reduce", "bulk_group"]).map_or(Direction::Load, |at| directions[at]);
        let (loads, is_tensor) = (direction == Direction::Load, s.has("tensor"));
        let (near_base, near) = self.address(s.operand((!loads).into())?, Space::Shared, 16)?;
        let (far, space, numbers) = match s.operand(loads.into())? {
            Operand::Indexed(map, coordinates) if is_tensor => {
                (&**map, Space::Generic, &**coordinates)
            }
            far => {
                let space = if s.has("global") { Space::Global } else { Space::Shared };
                (far, space, s.vector(2, 1)?)
            }
        };
        let (far_base, far) = self.address(far, space, 16)?;
        let (mut signal, mut blocks) = ((near_base, near), self.word(0));
        let (next, multicasts) = (if is_tensor { 2 } else { 3 }, s.has("multicast::cluster"));
        if loads {
            signal = self.address(s.operand(next)?, Space::Shared, 8)?;
        }
        if multicasts {
            blocks = self.read(s.operand(next + 1)?, Type::B16)?;
        }
        let mut inputs = vec![near_base, far_base, signal.0, blocks];
        inputs.extend(self.read_vector(numbers, Type::B32)?);
        let bulk =
            Bulk { direction, near, far, mbarrier: signal.1, is_tensor, multicasts, ty: s.ty() };
        self.emit(Op::Bulk(Box::new(bulk)), &[], &inputs);
        Ok(())
    }
}
