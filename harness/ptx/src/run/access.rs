//! Loads and stores.

use std::rc::Rc;

use super::Outcome;
use super::address::{Addresses, Span, Stack};
use super::block::Block;
use super::frame::Frame;
use super::race::Kind;
use super::undefined::{Origin, Taint};
use super::warp::{Step, Warp};
use crate::code::{Access, Order, Queue};
use crate::lanes::{self, Row, each, vectorised};
use crate::memory::{Word, Words, low_bits};
use crate::syntax::types::Space;

impl Warp {
    #[inline(always)]
    pub(super) fn stack(&self, frame: usize) -> Stack<'_, '_> {
        Stack { warp: self.index, frames: &self.frames, storage: &self.storage, frame }
    }
}

/// Repeats a loop for each kind of memory, so that the kind is looked at once and not in each lane.
macro_rules! by_kind {
    ($words:expr, |$name:ident| $work:expr) => {
        match $words {
            $name @ Words::Cells(_) => $work,
            $name @ Words::Written(_) => $work,
            $name @ Words::Tracked(..) => $work,
        }
    };
}

vectorised! {
    /// Reads a word of every lane, or `size` bytes if that is less, and its unwritten bits.
    /// Tells whether there are any.
    pub(super) fn gather(span: &Span<'_>, word: usize, size: u32, values: &mut Row, unknown: &mut Row) -> bool {
        let mut words = [Word::new(0, 0); 32];
        by_kind!(span.cells, |cells| for (found, &offset) in words.iter_mut().zip(span.offsets) {
            *found = cells.get(word * span.stride + offset as usize / 4);
        });
        let (bits, mut any) = (low_bits(size), 0);
        for lane in 0..32 {
            let shift = (span.offsets[lane] & 3) << 3;
            values[lane] = words[lane].value() >> shift & bits;
            unknown[lane] = words[lane].unknown() >> shift & bits;
            any |= unknown[lane];
        }
        any != 0
    }
}

/// The reverse of [`gather`]. Returns the lanes that changed something.
pub(super) fn scatter(
    span: &Span<'_>,
    word: usize,
    size: u32,
    values: &Row,
    unknown: &Row,
    alone: bool,
) -> u32 {
    let (first, mut changed) = (word * span.stride, 0);
    if size >= 4 {
        by_kind!(span.cells, |cells| for lane in each(span.mask) {
            let (index, new) =
                (first + span.offsets[lane] as usize / 4, Word::new(values[lane], unknown[lane]));
            changed |= u32::from(cells.merge(index, new, u32::MAX, true)) << lane;
        });
        return changed;
    }
    let bits = low_bits(size);
    for lane in each(span.mask) {
        let (index, shift) =
            (first + span.offsets[lane] as usize / 4, (span.offsets[lane] & 3) << 3);
        let new = Word::new(values[lane] << shift, unknown[lane] << shift);
        changed |= u32::from(span.cells.merge(index, new, bits << shift, alone)) << lane;
    }
    changed
}

impl Origin {
    #[cold]
    pub(super) fn of_load(
        step: Step<'_>,
        access: &Access,
        addresses: Addresses<'_>,
        lanes: u32,
    ) -> Rc<Self> {
        let addresses = std::array::from_fn(|lane| addresses.of(lane, access));
        Rc::new(Self { site: step.site, lanes, load: Some((access.space, addresses)) })
    }
}

impl Block<'_> {
    #[inline(always)]
    pub(super) fn load<const ASYNC: bool>(
        &mut self,
        warp: &mut Warp,
        mut step: Step<'_>,
        access: &Access,
    ) -> Outcome {
        step.mask &= access.lanes;
        let Warp { index, frames, storage, copies, .. } = warp;
        let mut offsets = [0; 32];
        while step.mask != 0 {
            let addresses = self.addresses(&frames[step.frame], *index, step, 0)?;
            let stack = Stack { warp: *index, frames, storage, frame: step.frame };
            let span = self.span(stack, step, access, addresses, false, &mut offsets)?;
            let mut kind = if access.order >= Order::Atomic { Kind::Poll } else { Kind::Read };
            if ASYNC {
                kind = Kind::AsyncRead;
                copies[Queue::Products as usize].add(span.offsets, access.size, span.mask);
            }
            self.watch(*index, step, access, &span, kind, 0)?;
            if access.order != Order::Plain {
                self.listen(*index, &span);
            }
            let (frame, mut values, mut unknown) = (&mut frames[step.frame], [0; 32], [0; 32]);
            for (word, &row) in step.instruction.outputs().iter().enumerate() {
                let unwritten = gather(&span, word, access.size, &mut values, &mut unknown);
                frame.set(row, &values, span.mask);
                if unwritten && let lanes @ 1.. = lanes::nonzero(&unknown) & span.mask {
                    let addresses = self.addresses(frame, *index, step, 0)?;
                    let origin = Origin::of_load(step, access, addresses, lanes);
                    frame.undefined.add(row, Taint::new(unknown, origin, false), span.mask);
                }
            }
            step.mask &= !span.mask;
        }
        Ok(())
    }

    pub(super) fn store(
        &mut self,
        warp: &mut Warp,
        mut step: Step<'_>,
        access: &Access,
    ) -> Outcome {
        step.mask &= access.lanes;
        let mut offsets = [0; 32];
        while step.mask != 0 {
            let addresses = self.addresses(&warp.frames[step.frame], warp.index, step, 0)?;
            let (frame, data) = (&warp.frames[step.frame], &step.instruction.inputs()[2..]);
            let span =
                self.span(warp.stack(step.frame), step, access, addresses, true, &mut offsets)?;
            if span.space == Space::Global && !frame.undefined.is_empty() {
                self.check_result(frame, warp.index, Step { mask: span.mask, ..step }, access)?;
            }
            let mut changed = 0;
            for (word, &row) in data.iter().enumerate() {
                let unknown =
                    frame.undefined.get(row, span.mask).map_or(&[0; 32], |taint| &taint.bits);
                changed |= scatter(
                    &span,
                    word,
                    access.size,
                    &frame.rows[row as usize],
                    unknown,
                    self.alone,
                );
            }
            self.note_change(changed != 0 && span.space != Space::Local);
            let kind = if access.order >= Order::Atomic { Kind::Update } else { Kind::Write };
            self.watch(warp.index, step, access, &span, kind, changed)?;
            if kind == Kind::Update {
                self.races.order.release(warp.index, &span, access.order, true);
            }
            let (mask, private) = (span.mask, span.space == Space::Local);
            if !private {
                warp.note_store(step, mask);
            }
            step.mask &= !mask;
        }
        Ok(())
    }

    /// Fails if undefined bits go to global memory, unless they may be the padding of a structure.
    #[cold]
    fn check_result(&self, frame: &Frame, warp: usize, step: Step<'_>, access: &Access) -> Outcome {
        let (data, bits) = (&step.instruction.inputs()[2..], low_bits(access.size));
        for lane in each(step.mask) {
            let taints = data.iter().map(|&row| frame.undefined.get(row, 1 << lane));
            let taints = taints.map(|taint| taint.filter(|taint| taint.bits[lane] & bits != 0));
            let wholly = taints
                .clone()
                .all(|taint| taint.is_some_and(|taint| !taint.bits[lane] & bits == 0));
            let wrong = |taint: &&Taint| {
                taint.computed || taint.origin.load.is_none() || wholly && !access.field
            };
            if let Some(taint) = taints.flatten().find(wrong) {
                return Err(self.misuse(taint, step.site, warp, lane, "a store to global memory"));
            }
        }
        Ok(())
    }

    pub(super) fn note_change(&mut self, changed: bool) {
        if changed {
            self.changes += 1;
            self.polls = 0;
        }
    }

    /// Notes a read of what other threads may signal through.
    pub(super) fn listen(&mut self, warp: usize, span: &Span<'_>) {
        self.polls = self.polls.saturating_add(1);
        self.listens |= span.space == Space::Global;
        self.races.order.acquire(warp, span);
    }
}

impl Warp {
    pub(super) fn note_store(&mut self, step: Step<'_>, mask: u32) {
        let pc = self.kernel_pc(step.frame, step.site.pc);
        lanes::put(&mut self.last_store, &[pc; 32], mask);
    }
}
