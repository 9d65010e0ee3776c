//! Splitting a run into shards.

use std::{
    collections::{BTreeSet, HashMap},
    fmt,
    str::FromStr,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Cell, Gcc, InputError, Release, Rules, Version};

/// More than a Slurm array or a GitHub job matrix usually takes.
const MOST_SHARDS: usize = 10_000;

/// One of the parts of a run, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Shard {
    index: usize,
    count: usize,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 1, count: 1 };

    pub fn new(index: usize, count: usize) -> Result<Self, InputError> {
        if count > MOST_SHARDS {
            return Err(InputError(format!("a run has at most {MOST_SHARDS} shards")));
        }
        if !(1..=count).contains(&index) {
            return Err(InputError(format!("there is no shard {index}/{count}: I is from 1 to N")));
        }
        Ok(Self { index, count })
    }

    pub fn index(self) -> usize {
        self.index
    }

    pub fn count(self) -> usize {
        self.count
    }

    /// Every shard of the same run.
    pub fn all(self) -> impl Iterator<Item = Self> {
        (1..=self.count).map(move |index| Self { index, ..self })
    }
}

impl FromStr for Shard {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let number = |text: &str| text.trim().parse().ok();
        let pair = text.split_once('/').and_then(|(i, n)| number(i).zip(number(n)));
        let (index, count) = pair.ok_or_else(|| InputError::new("write it as I/N, such as 2/4"))?;
        Self::new(index, count)
    }
}

impl TryFrom<String> for Shard {
    type Error = InputError;

    fn try_from(text: String) -> Result<Self, InputError> {
        text.parse()
    }
}

impl From<Shard> for String {
    fn from(shard: Shard) -> Self {
        shard.to_string()
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

/// Whether a cell takes any work, as far as the rules tell before its toolchains are fetched.
pub fn needs_building(cell: &Cell) -> bool {
    let own_torch = cell.torch.as_ref().is_some_and(|torch| torch.path.is_some());
    own_torch || Rules::get().unsupported_reason(&cell.coordinates()).is_none()
}

/// The positions in `cells` of each shard's cells, in rising order.
///
/// The shards' numbers of cells to build differ by one at most. Those that need no building go to
/// the first shard.
pub fn split(cells: &[Cell], count: usize) -> Vec<Vec<usize>> {
    let (mut work, free): (Vec<_>, Vec<_>) =
        (0..cells.len()).partition(|at| needs_building(&cells[*at]));
    let count = count.max(1);
    let sizes: Vec<_> =
        (0..count).map(|i| work.len() / count + usize::from(i < work.len() % count)).collect();
    // Numbered as they first appear, which is from the oldest release to the newest.
    let mut numbers = HashMap::new();
    let mut number = |toolchain| {
        let next = numbers.len();
        *numbers.entry(toolchain).or_insert(next)
    };
    let needs: Vec<_> = cells.iter().map(|cell| toolchains(cell).map(&mut number)).collect();
    let mut shards = Vec::new();
    bisect(&needs, &mut work, &sizes, &mut shards);
    shards[0].extend(free);
    shards.iter_mut().for_each(|shard| shard.sort_unstable());
    shards
}

/// What must be the same on every machine for their shards to belong to one run.
///
/// It leaves out what a newer list of releases changes without changing the cells: the patch of a
/// Python, and the candidates for a gcc that was not named.
pub fn outline(cells: &[Cell]) -> String {
    let line = |cell: &Cell| {
        let arch: Vec<_> = cell.arch.iter().map(ToString::to_string).collect();
        let setuptools = cell.setuptools.as_ref().map(|version| format!(" setuptools{version}"));
        let toolchains = toolchains(cell).join(" ") + &setuptools.unwrap_or_default();
        format!("{toolchains} {}\n", arch.join(","))
    };
    cells.iter().map(line).collect()
}

/// Roughly what each of a cell's toolchains costs to fetch and to keep.
const WEIGHTS: [usize; 4] = [4, 4, 2, 1];

/// A cell's PyTorch, toolkit, gcc with its sysroot, and Python.
fn toolchains(cell: &Cell) -> [String; 4] {
    let release = |release: &Release| {
        format!("{}{}", release.version, if release.path.is_some() { "-own" } else { "" })
    };
    let gcc = match &cell.gcc {
        Gcc::Named(version) => Some(version),
        Gcc::NewestOf(_) => None,
    };
    [
        format!("torch{}", cell.torch.as_ref().map(release).unwrap_or_default()),
        cell.toolkit.release().map_or("cpu".into(), |(axis, r)| format!("{axis}{}", release(r))),
        format!("gcc{}-glibc{}", gcc.map(Version::to_string).unwrap_or_default(), cell.glibc),
        format!("python{}", cell.python.truncated(2)),
    ]
}

/// Cuts `work` in two along the axis that leaves the halves the least to fetch, and so on.
fn bisect(needs: &[[usize; 4]], work: &mut [usize], sizes: &[usize], into: &mut Vec<Vec<usize>>) {
    if sizes.len() == 1 {
        return into.push(work.to_vec());
    }
    let (first, second) = sizes.split_at(sizes.len() / 2);
    let cut = first.iter().sum();
    let to_fetch = |part: &[usize]| -> usize {
        let distinct = |axis: usize| part.iter().map(|at| needs[*at][axis]).collect();
        WEIGHTS.iter().enumerate().map(|(axis, w)| w * BTreeSet::len(&distinct(axis))).sum()
    };
    let along = |axis: usize| {
        let mut order = work.to_vec();
        order.sort_by_key(|at| (needs[*at][axis], *at));
        order
    };
    let orders = (0..WEIGHTS.len()).map(along);
    if let Some(best) = orders.min_by_key(|o| to_fetch(&o[..cut]) + to_fetch(&o[cut..])) {
        work.copy_from_slice(&best);
    }
    let (left, right) = work.split_at_mut(cut);
    bisect(needs, left, first, into);
    bisect(needs, right, second, into);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Toolkit;

    fn grid(torches: &str, toolkits: &str) -> Vec<Cell> {
        let v = |text: &str| text.parse::<Version>().unwrap();
        let cell = |torch, cuda| Cell {
            torch: Some(v(torch).into()),
            toolkit: Toolkit::Cuda(v(cuda).into()),
            gcc: Gcc::NewestOf(vec![v("13.4.0")]),
            python: v("3.12.8"),
            glibc: v("2.28"),
            setuptools: None,
            arch: Vec::new(),
        };
        let row = |torch| toolkits.split(' ').map(move |cuda| cell(torch, cuda));
        torches.split(' ').flat_map(row).collect()
    }

    #[test]
    fn every_cell_is_in_one_shard_and_the_work_is_even() {
        let cells = grid("2.5 2.8 2.10 2.12 2.16", "12.1 12.6 12.9 13.0");
        assert!(!cells.iter().all(needs_building));
        for count in 1..=25 {
            let shards = split(&cells, count);
            assert_eq!(shards.len(), count);
            let mut all = shards.concat();
            all.sort_unstable();
            assert_eq!(all, (0..cells.len()).collect::<Vec<_>>());
            let work = |s: &Vec<usize>| s.iter().filter(|at| needs_building(&cells[**at])).count();
            let work: BTreeSet<_> = shards.iter().map(work).collect();
            assert!(work.last().unwrap() - work.first().unwrap() <= 1, "{count}: {work:?}");
        }
    }

    #[test]
    fn a_shard_is_a_block_of_the_grid() {
        let square = grid("2.7 2.8 2.9 2.10", "12.1 12.4 12.6 12.9");
        let blocks = [[0, 1, 4, 5], [2, 3, 6, 7], [8, 9, 12, 13], [10, 11, 14, 15]];
        assert_eq!(split(&square, 4), blocks);
        assert_eq!(split(&grid("2.5 2.6", "12.1 12.4 12.6 12.9"), 2), blocks[..2]);
    }

    #[test]
    fn the_outline_changes_with_the_cells_and_not_with_a_default() {
        let (cells, mut later) = (grid("2.5 2.10", "12.9"), grid("2.5 2.10", "12.9"));
        later[0].python = "3.12.9".parse().unwrap();
        later[0].gcc = Gcc::NewestOf(vec!["14.1.0".parse().unwrap()]);
        assert_eq!(outline(&cells), outline(&later));
        assert_ne!(outline(&cells), outline(&grid("2.5 2.11", "12.9")));
    }

    #[test]
    fn only_shards_that_exist_are_read() {
        assert_eq!("2/4".parse::<Shard>().unwrap().to_string(), "2/4");
        for text in ["0/4", "5/4", "1/0", "2", "a/b", "-1/4", "1/2/3", "1/99999999999"] {
            assert!(text.parse::<Shard>().is_err(), "{text}");
        }
    }
}
