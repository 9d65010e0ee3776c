//! Follows undefined bits through registers.
//!
//! Correct code loads padding and shuffles from absent lanes, and then drops what it got. So
//! reading is no fault until the value decides a branch, an address or a result.

use std::rc::Rc;

use super::Outcome;
use super::block::Block;
use super::frame::Frame;
use super::report::Site;
use super::warp::Step;
use crate::code::Instruction;
use crate::lanes::{self, ALL, Compute, Row};
use crate::syntax::types::Space;
use crate::{FaultKind, Stop};

/// The instruction that gave some lanes undefined values.
pub(super) struct Origin {
    pub(super) site: Site,
    pub(super) lanes: u32,
    /// The address that each lane loaded from.
    /// Without one, it read a lane that took no part.
    pub(super) load: Option<(Space, [u64; 32])>,
}

#[derive(Clone)]
pub(super) struct Taint {
    pub(super) bits: Row,
    pub(super) lanes: u32,
    pub(super) origin: Rc<Origin>,
    /// Whether arithmetic was done on it, which is never done to padding.
    pub(super) computed: bool,
}

impl Taint {
    pub(super) fn new(bits: Row, origin: Rc<Origin>, computed: bool) -> Self {
        Self { lanes: lanes::nonzero(&bits), bits, origin, computed }
    }
}

/// The undefined bits of a frame's rows.
#[derive(Default)]
pub(super) struct Undefined {
    rows: Vec<Option<Box<Taint>>>,
    count: usize,
}

impl Undefined {
    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub(super) fn reset(&mut self) {
        self.rows.clear();
        self.count = 0;
    }

    /// The taint of a row, if it has one in these lanes.
    #[inline]
    pub(super) fn get(&self, row: u32, mask: u32) -> Option<&Taint> {
        self.rows.get(row as usize)?.as_deref().filter(|taint| taint.lanes & mask != 0)
    }

    #[inline(always)]
    pub(super) fn clear(&mut self, row: u32, mask: u32) {
        if !self.is_empty()
            && let Some(slot) = self.rows.get_mut(row as usize)
            && let Some(taint) = slot
        {
            taint.lanes &= !mask;
            lanes::put(&mut taint.bits, &[0; 32], mask);
            if taint.lanes == 0 {
                *slot = None;
                self.count -= 1;
            }
        }
    }

    /// Taints lanes of `mask` that were just cleared.
    pub(super) fn add(&mut self, row: u32, mut taint: Taint, mask: u32) {
        taint.lanes &= mask;
        if taint.lanes == 0 {
            return;
        }
        if self.rows.len() <= row as usize {
            self.rows.resize(row as usize + 1, None);
        }
        let old = self.rows[row as usize].take();
        lanes::put(&mut taint.bits, old.as_ref().map_or(&[0; 32], |old| &old.bits), !mask);
        taint.lanes |= old.as_ref().map_or(0, |old| old.lanes);
        self.count += usize::from(old.is_none());
        self.rows[row as usize] = Some(Box::new(taint));
    }
}

/// A row with its undefined bits all set, or all clear.
pub(super) fn assume(row: &Row, unknown: &Row, set: bool) -> Row {
    std::array::from_fn(
        |lane| if set { row[lane] | unknown[lane] } else { row[lane] & !unknown[lane] },
    )
}

/// Every bit of the lanes of a mask.
pub(super) fn whole(mask: u32) -> Row {
    let mut bits = [0; 32];
    lanes::put(&mut bits, &[ALL; 32], mask);
    bits
}

impl Frame {
    /// Computes in a frame where some row has undefined bits.
    pub(super) fn compute_undefined(
        &mut self,
        compute: &Compute,
        instruction: &Instruction,
        mask: u32,
    ) {
        let (inputs, outputs) = (instruction.inputs(), instruction.outputs());
        let taints = || inputs.iter().filter_map(|&row| self.undefined.get(row, mask));
        if instruction.rows.iter().all(|&row| self.undefined.get(row, mask).is_none()) {
            return (compute.run)(&mut self.rows, &instruction.rows, mask);
        }
        let result = taints().next().map(|first| {
            let lanes = taints().fold(0, |lanes, taint| lanes | taint.lanes) & mask;
            let bits = if compute.bitwise {
                self.varying(compute, instruction, lanes)
            } else {
                [whole(lanes); 2]
            };
            (bits, first.origin.clone(), !compute.bitwise || taints().any(|taint| taint.computed))
        });
        (compute.run)(&mut self.rows, &instruction.rows, mask);
        for (index, &row) in outputs.iter().enumerate() {
            self.undefined.clear(row, mask);
            if let Some((bits, origin, computed)) = &result {
                self.undefined.add(row, Taint::new(bits[index], origin.clone(), *computed), mask);
            }
        }
    }

    /// The bits of the result that change as the undefined bits of each input are set and cleared.
    fn varying(&self, compute: &Compute, instruction: &Instruction, mask: u32) -> [Row; 2] {
        const PLACES: [u32; 8] = [0, 1, 2, 3, 4, 5, 6, 7];
        let (inputs, results) = (instruction.inputs(), instruction.outputs().len());
        let (mut rows, mut tainted) = ([[0; 32]; 8], Vec::new());
        for (place, &row) in (results..).zip(inputs) {
            rows[place] = self.rows[row as usize];
            tainted.extend(self.undefined.get(row, mask).map(|taint| (place, &taint.bits)));
        }
        let (mut ever, mut always) = ([[0; 32]; 2], [[ALL; 32]; 2]);
        for choice in 0..1 << tainted.len() {
            for (bit, &(place, unknown)) in tainted.iter().enumerate() {
                rows[place] = assume(&rows[place], unknown, choice >> bit & 1 == 1);
            }
            (compute.run)(&mut rows, &PLACES[..instruction.rows.len()], mask);
            for index in 0..results {
                ever[index] = assume(&ever[index], &rows[index], true);
                always[index] = std::array::from_fn(|lane| always[index][lane] & rows[index][lane]);
            }
        }
        [0, 1].map(|index| assume(&ever[index], &always[index], false))
    }
}

impl Block<'_> {
    /// Fails if one of these rows is undefined in a lane of the step.
    #[inline(always)]
    pub(super) fn require(
        &self,
        frame: &Frame,
        warp: usize,
        step: Step<'_>,
        rows: &[u32],
        purpose: &str,
    ) -> Outcome {
        if frame.undefined.is_empty() {
            return Ok(());
        }
        match rows.iter().find_map(|&row| frame.undefined.get(row, step.mask)) {
            Some(taint) => Err(self.misuse(
                taint,
                step.site,
                warp,
                lanes::first(taint.lanes & step.mask),
                purpose,
            )),
            None => Ok(()),
        }
    }

    /// The fault of using an undefined value. Its place is where that was read.
    #[cold]
    pub(super) fn misuse(
        &self,
        taint: &Taint,
        site: Site,
        warp: usize,
        lane: usize,
        purpose: &str,
    ) -> Box<Stop> {
        let origin = &*taint.origin;
        let reader = if origin.lanes >> lane & 1 == 1 { lane } else { lanes::first(origin.lanes) };
        let read = match origin.load {
            Some((space, addresses)) => {
                format!(
                    "reads unwritten memory at {}",
                    self.describe(space, addresses[reader], None)
                )
            }
            None => "reads a lane that takes no part in the shuffle".to_owned(),
        };
        let user =
            if reader == lane { String::new() } else { format!("{} ", self.sibling(warp, lane)) };
        let what = format!("{read}, and {user}uses the value for {purpose}{}", self.at(site));
        self.fault(FaultKind::Unwritten, origin.site, warp, reader, &what)
    }
}
