//! Gives the warps of a block their turns, and notices when they get nowhere.

use std::sync::atomic::Ordering::Relaxed;

use super::barrier::Barriers;
use super::race::Races;
use super::warp::{Group, State, Warp};
use super::{Grid, Outcome, coordinates};
use crate::lanes::{self, Row};
use crate::memory::{Cell, Word};
use crate::{FaultKind, Stop};

/// The instructions after which a block is first watched for a state that repeats.
const FIRST_WATCH: u64 = 1 << 16;

/// Memory that a thread of the host keeps from one block to the next.
#[derive(Default)]
pub(super) struct Workspace {
    warps: Vec<Warp>,
    shared: Vec<Cell>,
    races: Races,
    exchanged: Vec<Row>,
}

pub(super) struct Block<'a> {
    pub(super) grid: &'a Grid<'a>,
    number: u64,
    pub(super) index: [u32; 3],
    /// Whether no other block runs meanwhile.
    pub(super) alone: bool,
    pub(super) shared: &'a [Cell],
    pub(super) races: &'a mut Races,
    pub(super) barriers: Barriers,
    /// Room for the operands of a collective.
    pub(super) exchanged: &'a mut Vec<Row>,
    pub(super) executed: u64,
    pub(super) thread_instructions: u64,
    /// Grows when anything changes that a [`Snapshot`] does not hold.
    pub(super) changes: u64,
    /// The atomic reads in this turn since the last change.
    pub(super) polls: u32,
    /// Whether it has lately read what another block may signal through.
    pub(super) listens: bool,
    /// Whether lanes that loop give way to the others of their warp even if they poll nothing.
    pub(super) fair: bool,
}

/// A state of a block. If it comes back, the block will go round for ever.
struct Snapshot {
    changes: u64,
    warps: Vec<WarpState>,
}

/// Where its lanes are, its registers, and its local memory.
type WarpState = (Vec<Group>, Vec<Vec<Row>>, Vec<Word>);

impl Snapshot {
    fn of(block: &Block<'_>, warps: &[Warp]) -> Self {
        let copy = |warp: &Warp| {
            (
                warp.groups.clone(),
                warp.registers().map(Vec::from).collect(),
                warp.locals().collect(),
            )
        };
        Self { changes: block.changes, warps: warps.iter().map(copy).collect() }
    }

    fn matches(&self, block: &Block<'_>, warps: &[Warp]) -> bool {
        self.changes == block.changes
            && (self.warps.iter().zip(warps)).all(|((groups, rows, locals), warp)| {
                *groups == warp.groups
                    && warp.registers().eq(rows)
                    && warp.locals().eq(locals.iter().copied())
            })
    }
}

impl Block<'_> {
    /// Returns the instructions that its warps and its threads executed.
    pub(super) fn run(
        grid: &Grid<'_>,
        number: u64,
        alone: bool,
        workspace: &mut Workspace,
    ) -> Outcome<(u64, u64)> {
        let Workspace { warps, shared, races, exchanged } = workspace;
        let count = grid.threads.div_ceil(32);
        warps.extend((warps.len()..count).map(Warp::new));
        let warps = &mut warps[..count];
        shared.resize_with(grid.shared_bytes / 4, Cell::default);
        shared.iter().for_each(|cell| cell.set(Word::new(0, u32::MAX)));
        races.start(count, grid.shared_bytes);
        let mut block = Block {
            grid,
            number,
            index: coordinates(number, grid.launch.grid),
            alone,
            shared,
            races,
            barriers: Barriers::default(),
            exchanged,
            executed: 0,
            thread_instructions: 0,
            changes: 0,
            polls: 0,
            listens: false,
            fair: false,
        };
        let outcome = block.schedule(warps);
        warps.iter_mut().for_each(|warp| block.abandon_copies(warp));
        outcome.map(|()| (block.executed, block.thread_instructions))
    }

    fn schedule(&mut self, warps: &mut [Warp]) -> Outcome {
        let mut live = lanes::ALL >> (32 - warps.len());
        let (mut started, mut watch_at, mut seen) = (0, FIRST_WATCH, None::<Snapshot>);
        while live != 0 {
            let mut moved = false;
            for index in lanes::each(live) {
                let warp = &mut warps[index];
                if started == index {
                    // Not before its first turn, which then finds its registers in the cache.
                    self.start(warp);
                    started += 1;
                }
                moved |= self.turn(warp)?;
                if warp.groups.is_empty() {
                    live &= !(1 << index);
                }
                moved |= self.pass_barriers(warps, index, live)?;
            }
            if !moved {
                return Err(self.deadlock(warps));
            }
            if seen.as_ref().is_some_and(|seen| seen.matches(self, warps)) {
                if self.fair {
                    return Err(self.going_round(warps));
                }
                (self.fair, seen, watch_at) = (true, None, 0);
            } else if live != 0 && self.executed >= watch_at {
                (seen, watch_at) = (Some(Snapshot::of(self, warps)), 2 * self.executed);
                self.listens = false;
            }
            if live != 0 && self.executed > self.grid.budget {
                return Err(self.too_long(warps));
            }
            if self.grid.stopped.load(Relaxed) < self.number {
                break;
            }
        }
        Ok(())
    }

    /// Some lanes that have not ended, preferably such as wait for nothing.
    fn busy(warps: &[Warp]) -> (&Warp, Group) {
        let groups =
            warps.iter().flat_map(|warp| warp.groups.iter().map(move |&group| (warp, group)));
        let rank = |state| [State::Yielded, State::Ready].iter().position(|&busy| busy == state);
        groups.min_by_key(|(_, group)| rank(group.state).unwrap_or(2)).expect("a warp is live")
    }

    fn going_round(&self, warps: &[Warp]) -> Box<Stop> {
        let (warp, group) = Self::busy(warps);
        let (site, lane) = (warp.site(group), lanes::first(group.mask));
        if self.listens && self.number + 1 < self.grid.blocks {
            let (thread, at) = (self.thread(warp.index, lane), self.at(site));
            let what = format!("a wait for a later block, as in a grid-wide barrier: {thread}{at}");
            return Box::new(Stop::Unsupported(what));
        }
        let what = "loops for ever: its block is back in an earlier state";
        self.fault(FaultKind::EndlessLoop, site, warp.index, lane, what)
    }

    fn too_long(&self, warps: &[Warp]) -> Box<Stop> {
        let (warp, group) = Self::busy(warps);
        Box::new(Stop::Unsupported(format!(
            "a block of over {} warp instructions, which may be an endless loop: {} is still running{}",
            self.grid.budget,
            self.thread(warp.index, lanes::first(group.mask)),
            self.at(warp.site(group)),
        )))
    }
}
