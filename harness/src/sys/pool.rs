//! Shares the cores and the memory among the commands of a run.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    panic::resume_unwind,
    process::Command,
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::sys::{
    machine,
    process::{self, Finished},
    size::Size,
};

/// The rank of work that others wait for. Below it, a rank is an estimate of the time needed.
pub(crate) const URGENT: u64 = u64::MAX;
const BETWEEN_SAMPLES: Duration = Duration::from_millis(100);

/// A number of slots, given out to the highest rank first.
pub(crate) struct Pool {
    pub(crate) size: usize,
    /// What all the commands together may hold, and whether the user set that.
    memory: Option<(u64, bool)>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// It starts as the pool's size, and drops whenever the memory runs short.
    allowed: usize,
    tickets: u64,
    waiting: BTreeSet<(Reverse<u64>, u64)>,
    taken: usize,
    /// The bytes that each running command holds, by its ticket.
    resident: BTreeMap<u64, u64>,
    /// The bytes that the programs outside the slots hold.
    outside: u64,
    is_closed: bool,
}

/// How a program of [`Pool::run_lending`] ended.
pub(crate) struct Lent {
    pub(crate) finished: Finished,
    /// Why the pool ended it, if it did.
    pub(crate) cut: Option<Cut>,
    /// The time in which it did not wait for other commands.
    pub(crate) time: Duration,
}

#[derive(PartialEq)]
pub(crate) enum Cut {
    Time,
    Memory(String),
    /// The commands held too much together, and this one may be started again.
    GaveWay,
}

struct Slot<'a> {
    pool: &'a Pool,
    ticket: u64,
}

impl Pool {
    pub(crate) fn new(jobs: Option<usize>, limit: Option<Size>) -> Self {
        // A little is left over, so that the kernel is not the first to step in.
        let free = machine::memory().map(|bytes| (bytes / 10 * 9, false));
        let memory = limit.map(|limit| (limit.0, true)).into_iter().chain(free).min();
        let size = jobs.unwrap_or_else(|| machine::jobs_within(memory.map(|(bytes, _)| bytes)));
        let state = Mutex::new(State { allowed: size, ..State::default() });
        Self { size, memory, state, changed: Condvar::new() }
    }

    /// Does some short work in a slot.
    pub(crate) fn install<T>(&self, work: impl FnOnce() -> T) -> T {
        let _slot = self.take(URGENT);
        work()
    }

    /// Runs a command in a slot. If it has to give way for memory, it is started again later.
    pub(crate) fn run(
        &self,
        rank: u64,
        command: &mut Command,
        limit: Duration,
        is_abandoned: &dyn Fn() -> bool,
    ) -> Result<Finished> {
        let is_stopped = || self.is_closed() || is_abandoned();
        loop {
            let (slot, mut gave_way) = (self.take(rank), false);
            ensure!(!is_stopped(), "the run was stopped");
            let mut sampled = Instant::now();
            let finished = process::supervise(command, limit, &mut |_| {}, &mut |group| {
                if sampled.elapsed() >= BETWEEN_SAMPLES {
                    sampled = Instant::now();
                    gave_way = slot.must_give_way(group)?;
                }
                ensure!(!gave_way && !is_stopped(), "the run was stopped");
                Ok(())
            });
            if !gave_way {
                return finished;
            }
        }
    }

    /// Runs a program that starts commands of the pool and waits for them, and so takes no slot.
    /// The time in which it `is_waiting` does not count towards its limit.
    pub(crate) fn run_outside_slots(
        &self,
        command: &mut Command,
        limit: Duration,
        is_waiting: &dyn Fn() -> bool,
    ) -> Result<Finished> {
        let (mut own_time, mut sampled, mut held) = (Duration::ZERO, Instant::now(), 0);
        let finished = process::supervise(command, Duration::MAX, &mut |_| {}, &mut |group| {
            ensure!(!self.is_closed(), "the run was stopped");
            if sampled.elapsed() < BETWEEN_SAMPLES {
                return Ok(());
            }
            if !is_waiting() {
                own_time += sampled.elapsed();
            }
            sampled = Instant::now();
            ensure!(own_time <= limit, "it was stopped at the time limit of {} s", limit.as_secs());
            let (bytes, mut state) = (machine::resident(group).0, self.state());
            state.outside = state.outside - std::mem::replace(&mut held, bytes) + bytes;
            match self.memory {
                Some((most, true)) if bytes > most => {
                    bail!("it needs more memory than the limit of {}", Size(most))
                }
                _ => Ok(()),
            }
        });
        self.state().outside -= held;
        finished
    }

    /// Runs a program in a slot, which it lends out while it `is_waiting` for commands of the pool.
    /// `is_out_of_time` is told the time in which it has not been waiting.
    pub(crate) fn run_lending(
        &self,
        command: &mut Command,
        is_waiting: &dyn Fn() -> bool,
        is_out_of_time: &mut dyn FnMut(Duration) -> Result<bool>,
    ) -> Result<Lent> {
        // A cell that has come this far goes before those that still compile.
        let mut slot = Some(self.take(URGENT - 1));
        let (mut time, mut cut) = (Duration::ZERO, None);
        let (mut asked, mut sampled) = (Instant::now(), Instant::now());
        let finished = process::supervise(command, Duration::MAX, &mut |_| {}, &mut |group| {
            ensure!(!self.is_closed(), "the run was stopped");
            let elapsed = std::mem::replace(&mut asked, Instant::now()).elapsed();
            if is_waiting() {
                slot = None;
            } else {
                time += elapsed;
                slot.get_or_insert_with(|| self.take_back());
            }
            if cut.is_none() && is_out_of_time(time)? {
                cut = Some(Cut::Time);
            }
            if let (None, Some(slot), true) = (&cut, &slot, sampled.elapsed() >= BETWEEN_SAMPLES) {
                sampled = Instant::now();
                cut = match slot.must_give_way(group) {
                    Ok(false) => None,
                    Ok(true) => Some(Cut::GaveWay),
                    Err(error) => Some(Cut::Memory(error.to_string())),
                };
            }
            if cut.is_some() {
                // It may have ended just now.
                let _ = kill_process_group(group, Signal::KILL);
            }
            Ok(())
        })?;
        Ok(Lent { finished, cut, time })
    }

    /// Whether a slot is free, and nothing waits for it.
    pub(crate) fn has_room(&self) -> bool {
        let state = self.state();
        state.taken < state.allowed && state.waiting.is_empty()
    }

    /// Stops the commands that run, and refuses later ones.
    pub(crate) fn close(&self) {
        self.state().is_closed = true;
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.state().is_closed
    }

    fn take(&self, rank: u64) -> Slot<'_> {
        let mut state = self.state();
        state.tickets += 1;
        let place = (Reverse(rank), state.tickets);
        state.waiting.insert(place);
        let waits = |s: &mut State| s.taken >= s.allowed || s.waiting.first() != Some(&place);
        let mut state = self.changed.wait_while(state, waits).unwrap_or_else(|e| e.into_inner());
        state.waiting.remove(&place);
        state.taken += 1;
        self.changed.notify_all();
        Slot { pool: self, ticket: place.1 }
    }

    /// A slot for a program that is running already, even if that is one too many for a while.
    fn take_back(&self) -> Slot<'_> {
        let mut state = self.state();
        state.tickets += 1;
        state.taken += 1;
        Slot { pool: self, ticket: state.tickets }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Slot<'_> {
    /// Whether the commands hold too much together, and this one holds the least.
    fn must_give_way(&self, group: Pid) -> Result<bool> {
        let Some((limit, is_users)) = self.pool.memory else { return Ok(false) };
        let (bytes, own) = machine::resident(group);
        let mut state = self.pool.state();
        state.resident.insert(self.ticket, bytes);
        if own + state.outside + state.resident.values().sum::<u64>() <= limit {
            return Ok(false);
        } else if is_users && own + bytes > limit {
            bail!("it needs more memory than the limit of {}", Size(limit));
        }
        let least = state.resident.values().min() == Some(&bytes) && state.resident.len() > 1;
        if least {
            state.resident.remove(&self.ticket);
            state.allowed = state.resident.len().min(state.allowed);
        }
        Ok(least)
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut state = self.pool.state();
        state.taken -= 1;
        state.resident.remove(&self.ticket);
        self.pool.changed.notify_all();
    }
}

/// Does `work` on each item, the highest rank first, on threads that take slots as they need them.
pub(crate) fn parallel_map<'i, I: Sync, T: Send>(
    items: &'i [I],
    threads: usize,
    rank: impl Fn(&I) -> u64,
    work: impl Fn(&'i I) -> T + Sync,
) -> Vec<T> {
    let mut queue: Vec<_> = items.iter().enumerate().collect();
    queue.sort_by_cached_key(|(_, item)| Reverse(rank(item)));
    let queue = Mutex::new(queue.into_iter());
    let worker = || {
        let next = || queue.lock().ok()?.next();
        std::iter::from_fn(next).map(|(index, item)| (index, work(item))).collect::<Vec<_>>()
    };
    let mut results: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = (0..threads.min(items.len())).map(|_| scope.spawn(worker)).collect();
        let joined = workers.into_iter().map(|worker| worker.join());
        joined.flat_map(|done| done.unwrap_or_else(|panic| resume_unwind(panic))).collect()
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_job_goes_first() {
        let (pool, order) = (Pool::new(Some(1), None), Mutex::new(Vec::new()));
        thread::scope(|scope| {
            let held = pool.take(URGENT);
            for rank in [2, 9, 5] {
                let (pool, order) = (&pool, &order);
                scope.spawn(move || {
                    let _slot = pool.take(rank);
                    order.lock().unwrap().push(rank);
                });
            }
            while pool.state().waiting.len() < 3 {
                thread::yield_now();
            }
            drop(held);
        });
        assert_eq!(order.into_inner().unwrap(), [9, 5, 2]);
    }
}
