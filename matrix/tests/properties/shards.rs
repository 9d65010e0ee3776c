use kernel_matrix_cells::shard::{Shard, needs_building, split};
use proptest::prelude::*;

use crate::{matrix, seeded};

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn shards_hold_each_cell_once_and_equal_work(cells in matrix(), count in 1usize..40) {
        let shards = split(&cells, count);
        prop_assert_eq!(shards.len(), count);
        prop_assert!(shards.iter().all(|shard| shard.is_sorted()));
        let mut all = shards.concat();
        all.sort_unstable();
        prop_assert_eq!(all, Vec::from_iter(0..cells.len()));

        let work = |s: &Vec<usize>| s.iter().filter(|at| needs_building(&cells[**at])).count();
        let (least, most) = (shards.iter().map(work).min(), shards.iter().map(work).max());
        prop_assert!(most.unwrap() - least.unwrap() <= 1);
        // Each machine works the split out for itself.
        prop_assert_eq!(split(&cells, count), shards);
    }

    #[test]
    fn a_shard_is_read_only_if_it_exists(index in 0usize..20, count in 0usize..20) {
        let text = format!("{index}/{count}");
        let read = text.parse::<Shard>().ok().map(String::from);
        prop_assert_eq!(read, (1 <= index && index <= count).then_some(text));
    }
}
