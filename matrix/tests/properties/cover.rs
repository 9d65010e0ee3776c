use std::collections::BTreeSet;

use kernel_matrix_cells::{
    Axis, Cell, Choice, Cover, Version,
    shard::{Shard, needs_building},
};
use proptest::prelude::*;

use crate::{cell, matrix, seeded};

fn pairs<'a>(cells: impl IntoIterator<Item = &'a Cell>) -> BTreeSet<[(usize, Option<Version>); 2]> {
    let mut pairs = BTreeSet::new();
    for at in cells.into_iter().filter(|cell| needs_building(cell)).map(Cell::coordinates) {
        let value = |axis: usize| (axis, at.get(&Axis::ALL[axis]).cloned());
        let axes = (0..Axis::ALL.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
        pairs.extend(axes.map(|(a, b)| [value(a), value(b)]));
    }
    pairs
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn every_pair_occurs_and_no_cell_is_spare(cells in matrix(), dropped: prop::sample::Index) {
        let choice = Choice::new(&cells, Cover::Pairwise);
        let mut all = [choice.chosen.clone(), choice.left_out.clone()].concat();
        all.sort_unstable();
        prop_assert_eq!(all, Vec::from_iter(0..cells.len()));
        prop_assert_eq!(&Choice::new(&cells, Cover::Pairwise).chosen, &choice.chosen);

        let mut chosen = choice.cells_at(&choice.chosen);
        chosen.retain(needs_building);
        prop_assert_eq!(pairs(&chosen), pairs(&cells));
        if !chosen.is_empty() {
            chosen.remove(dropped.index(chosen.len()));
            prop_assert_ne!(pairs(&chosen), pairs(&cells));
        }
    }

    #[test]
    fn no_pair_is_lost_with_a_gcc_that_turns_out_too_new(
        cells in matrix(),
        limits in prop::collection::vec(11u32..15, 7),
        shards in 1usize..4,
    ) {
        let is_accepted = |cell: &Cell| {
            let names: String = cell.releases().map(|(_, r)| r.version.to_string()).collect();
            let limit = limits[names.bytes().map(usize::from).sum::<usize>() % limits.len()];
            needs_building(cell) && cell.coordinates()[&Axis::Gcc].major() <= limit
        };
        let choice = Choice::new(&cells, Cover::Pairwise);
        let (mut checked, mut listed) = (Vec::new(), Vec::<usize>::new());
        for shard in Shard::new(1, shards).unwrap().all() {
            let (own, left_out) = choice.share(shard);
            listed.extend(left_out);
            let mut asked = 0;
            let check = |some: &[Cell]| {
                asked += some.len();
                some.iter().map(is_accepted).collect()
            };
            let results = choice.check(&own, check, |accepted: &bool| !accepted);
            prop_assert_eq!(asked, results.len());
            checked.extend(results.into_iter().filter(|(_, ok)| *ok).map(|(at, _)| &cells[at]));
        }
        prop_assert_eq!(pairs(checked), pairs(cells.iter().filter(|cell| is_accepted(cell))));
        prop_assert_eq!(listed, choice.left_out);
    }
}

#[test]
fn a_large_matrix_takes_little_more_than_its_two_longest_axes() {
    let one = |n: usize| {
        let parts = [("2.", 5, 400, 10), ("12.", 0, 40, 10), ("", 10, 8, 5), ("3.", 10, 2, 4)];
        let [torch, cuda, gcc, python] =
            parts.map(|(major, first, every, many)| format!("{major}{}", first + n / every % many));
        cell(Some(&torch), &cuda, &gcc, &python, ["2.17", "2.28"][n % 2])
    };
    let cells: Vec<_> = (0..4000).map(one).collect();
    let chosen = Choice::new(&cells, Cover::Pairwise).chosen.len();
    assert!((100..=110).contains(&chosen), "{chosen}");
    assert_eq!(Choice::new(&cells, Cover::All).chosen.len(), 4000);
}
