//! Whole kernels as nvcc compiles them, from `programs/whole.cu`.

use kernel_matrix_ptx::{Launch, Type};

use super::edges::Noise;
use super::{Case, Check};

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
    cases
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
    }
}
