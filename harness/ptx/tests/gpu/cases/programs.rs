//! Whole kernels as nvcc compiles them, from the sources in `programs/`.

use kernel_matrix_ptx::{Launch, Type};

use super::edges::Noise;
use super::{Case, Check, Extra};

/// The words of input and of output of each thread.
const WORDS: usize = 8;

pub(super) fn all() -> Vec<Case> {
    let exact = [
        "calls",
        "tables",
        "divergence",
        "tiles",
        "locks",
        "last_block",
        "contention",
        "integers",
        "halves",
        "packing",
        "arms",
    ];
    let mut cases: Vec<_> =
        exact.into_iter().map(|kernel| case(kernel, [3, 1, 1], [96, 1, 1])).collect();
    cases.push(case("geometry", [2, 3, 2], [5, 3, 7]));
    let mut parameters = case("parameters", [1, 1, 1], [40, 1, 1]);
    let structure = Noise::words(5).into_iter().flat_map(u64::to_le_bytes).collect();
    parameters.launch.arguments = vec![vec![0x85], structure, vec![0x34, 0x92]];
    cases.push(parameters);
    // The library starts from approximate instructions, and ptxas may fuse its products and sums.
    // CUDA states at most 4 ULPs for each of these functions.
    for kernel in ["single_library", "double_library"] {
        let check = Check::Near(Box::new(|_, ours, theirs| ours.abs_diff(theirs) <= 4));
        cases.push(Case { check, ..case(kernel, [1, 1, 1], [32, 1, 1]) });
    }
    let libraries = include_str!("../../programs/libraries.ptx");
    for kernel in ["tiles", "group_copy", "barrier", "pipeline", "whole_grid", "histogram"] {
        let mut case = one_word_each("libraries", libraries, kernel, 6, 128);
        case.launch.cooperative = kernel == "whole_grid";
        cases.push(case);
    }
    // Only within a warp is the order of what a GPU prints fixed.
    cases.push(Case {
        extra: Extra::Prints,
        ..one_word_each("libraries", libraries, "prints", 1, 32)
    });
    let linked = include_str!("../../programs/linked_kernel.ptx");
    let extra = Extra::Library(include_str!("../../programs/linked_library.ptx"));
    cases.push(Case { extra, ..one_word_each("rdc", linked, "linked", 2, 128) });
    cases
}

fn one_word_each(group: &str, ptx: &str, kernel: &'static str, blocks: u32, threads: u32) -> Case {
    let (name, words) = (format!("{group}/{kernel}"), (blocks * threads) as usize);
    let whole = case(kernel, [blocks, 1, 1], [threads, 1, 1]);
    Case { name, ptx: ptx.to_owned(), input: Noise::words(words), outputs: words, ..whole }
}

fn case(kernel: &'static str, grid: [u32; 3], block: [u32; 3]) -> Case {
    let words = WORDS * grid.iter().chain(&block).product::<u32>() as usize;
    Case {
        name: format!("program/{kernel}"),
        ptx: include_str!("../../programs/whole.ptx").to_owned(),
        kernel,
        launch: Launch { grid, block, dynamic_shared: 384, ..Launch::default() },
        input: Noise::words(words),
        outputs: words,
        check: Check::Exact(Type::B64),
        extra: Extra::Nothing,
    }
}
