//! Checking fewer cells: those in which every pair of axis values still occurs.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap, HashMap},
    fmt,
    str::FromStr,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Cell, Gcc, InputError, Release, Toolkit, Version,
    error::suggestion,
    shard::{self, Shard, needs_building},
};

/// Which of the selected cells are checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Cover {
    #[default]
    All,
    /// A small subset, in which every pair of axis values still occurs.
    Pairwise,
}

impl FromStr for Cover {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        match text {
            "all" => Ok(Self::All),
            "pairwise" => Ok(Self::Pairwise),
            _ => Err(InputError(format!(
                "a cover is `all` or `pairwise`.{}",
                suggestion(text, ["all", "pairwise"])
            ))),
        }
    }
}

impl fmt::Display for Cover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::All { "all" } else { "pairwise" })
    }
}

/// The cells that a cover takes and leaves, by their positions in rising order.
pub struct Choice<'a> {
    cells: &'a [Cell],
    /// With those that the rules call unsupported, which cost nothing.
    pub chosen: Vec<usize>,
    pub left_out: Vec<usize>,
    pairs: Pairs,
}

impl<'a> Choice<'a> {
    pub fn new(cells: &'a [Cell], cover: Cover) -> Self {
        let all = Vec::from_iter(0..cells.len());
        if cover == Cover::All {
            return Self { cells, chosen: all, left_out: Vec::new(), pairs: Pairs::default() };
        }
        let pairs = Pairs::of(cells);
        let picked = pairs.cover(vec![true; pairs.count], all.iter().copied());
        let is_chosen = |at: &usize| pairs.of[*at].is_empty() || picked.binary_search(at).is_ok();
        let (chosen, left_out) = all.into_iter().partition(is_chosen);
        Self { cells, chosen, left_out, pairs }
    }

    pub fn cells_at(&self, positions: &[usize]) -> Vec<Cell> {
        positions.iter().map(|at| self.cells[*at].clone()).collect()
    }

    /// The chosen cells that `shard` checks, and the left-out ones that its report lists.
    pub fn share(&self, shard: Shard) -> (Vec<usize>, &[usize]) {
        let own = shard::split(&self.cells_at(&self.chosen), shard.count());
        let own = own[shard.index() - 1].iter().map(|at| self.chosen[*at]).collect();
        let edge = |index: usize| self.left_out.len() * index / shard.count();
        (own, &self.left_out[edge(shard.index() - 1)..edge(shard.index())])
    }

    /// Checks the chosen cells in `own`, and gives each result by its cell's position.
    ///
    /// Which gcc a toolkit accepts shows only once it is installed. So where a cell turns out
    /// unsupported, left-out cells stand in for the pairs that it was to cover.
    pub fn check<T>(
        &self,
        own: &[usize],
        mut check: impl FnMut(&[Cell]) -> Vec<T>,
        is_unsupported: impl Fn(&T) -> bool,
    ) -> BTreeMap<usize, T> {
        // One shard answers for each pair, since none learns what the others find.
        let mut owed = vec![false; self.pairs.count];
        if !self.left_out.is_empty() {
            for at in self.chosen.iter().rev() {
                let is_own = own.binary_search(at).is_ok();
                self.pairs.of[*at].iter().for_each(|pair| owed[*pair] = is_own);
            }
        }
        let (mut results, mut next) = (BTreeMap::new(), own.to_vec());
        let (mut spare, mut refused) = (self.left_out.clone(), HashMap::new());
        while !next.is_empty() {
            for (at, result) in next.iter().copied().zip(check(&self.cells_at(&next))) {
                let pairs = self.pairs.of.get(at).map_or(&[][..], Vec::as_slice);
                if !is_unsupported(&result) {
                    pairs.iter().for_each(|pair| owed[*pair] = false);
                } else if let Some((users, gcc)) = compiler(&self.cells[at])
                    && !pairs.is_empty()
                {
                    let oldest = refused.entry(users).or_insert(gcc);
                    *oldest = gcc.min(*oldest);
                }
                results.insert(at, result);
            }
            let is_too_new = |(users, gcc)| refused.get(&users).is_some_and(|old| gcc >= *old);
            spare.retain(|at| {
                next.binary_search(at).is_err()
                    && self.pairs.of[*at].iter().any(|pair| owed[*pair])
                    && !compiler(&self.cells[*at]).is_some_and(is_too_new)
            });
            next = self.pairs.cover(owed.clone(), spare.iter().copied());
        }
        results
    }
}

/// What limits a cell's gcc, and that gcc's major version. There is none for a PyTorch that is
/// named by path, which may refuse a cell for another reason.
fn compiler(cell: &Cell) -> Option<((&Option<Release>, &Toolkit), u32)> {
    if cell.torch.as_ref().is_some_and(|torch| torch.path.is_some()) {
        return None;
    }
    Some(((&cell.torch, &cell.toolkit), named_gcc(cell)?.major()))
}

fn named_gcc(cell: &Cell) -> Option<&Version> {
    if let Gcc::Named(version) = &cell.gcc { Some(version) } else { None }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Value<'a> {
    Torch(&'a Option<Release>),
    Toolkit(&'a Toolkit),
    Gcc(Option<&'a Version>),
    Python(&'a Version),
    Glibc(&'a Version),
    Setuptools(&'a Version),
}

/// The pairs of values in each cell, numbered. An unsupported cell has none.
#[derive(Default)]
struct Pairs {
    of: Vec<Vec<usize>>,
    count: usize,
}

impl Pairs {
    fn of(cells: &[Cell]) -> Self {
        let mut numbers = HashMap::new();
        let mut of = vec![Vec::new(); cells.len()];
        for (cell, pairs) in cells.iter().zip(&mut of).filter(|(cell, _)| needs_building(cell)) {
            let mut values = vec![
                Value::Torch(&cell.torch),
                Value::Toolkit(&cell.toolkit),
                Value::Gcc(named_gcc(cell)),
                Value::Python(&cell.python),
                Value::Glibc(&cell.glibc),
            ];
            values.extend(cell.setuptools.iter().map(Value::Setuptools));
            for (index, first) in values.iter().enumerate() {
                for second in &values[index + 1..] {
                    let next = numbers.len();
                    pairs.push(*numbers.entry((*first, *second)).or_insert(next));
                }
            }
        }
        Self { of, count: numbers.len() }
    }

    /// Some of `candidates` that hold every `wanted` pair that any of them does, none to spare.
    fn cover(&self, wanted: Vec<bool>, candidates: impl Iterator<Item = usize>) -> Vec<usize> {
        let wanted_in = |at: usize| self.of[at].iter().copied().filter(|pair| wanted[*pair]);
        let mut held = vec![0u32; self.count];
        // Greedily, the cell with the most new pairs. That number only falls, so it is enough to
        // count again for the cell at the top.
        let mut heap: BinaryHeap<_> =
            candidates.map(|at| (wanted_in(at).count(), Reverse(at))).collect();
        let mut picked = Vec::new();
        while let Some((before, Reverse(at))) = heap.pop() {
            match wanted_in(at).filter(|pair| held[*pair] == 0).count() {
                0 => {}
                now if now < before => heap.push((now, Reverse(at))),
                _ => {
                    wanted_in(at).for_each(|pair| held[pair] += 1);
                    picked.push(at);
                }
            }
        }
        picked.retain(|at| {
            let is_needed = wanted_in(*at).any(|pair| held[pair] == 1);
            wanted_in(*at).for_each(|pair| held[pair] -= u32::from(!is_needed));
            is_needed
        });
        picked.sort_unstable();
        picked
    }
}
