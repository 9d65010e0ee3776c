//! The file of a GPU's answers.
//!
//! After the version and the device, each line has the name of a case, a digest of its kernel and
//! input, and then a digest of an exact output, or every word of an approximate one.

use crate::cases::{Case, Check, Extra, same_nan};

pub(crate) const VERSION: &str = "kernel-matrix-ptx answers 1";

fn digest(words: impl IntoIterator<Item = u64>) -> u64 {
    words.into_iter().fold(1, |state, word| {
        let mixed = (state ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mixed ^ mixed >> 32).wrapping_mul(0xbf58_476d_1ce4_e5b9).rotate_left(29)
    })
}

/// Changes whenever the case does.
pub(crate) fn question(case: &Case) -> u64 {
    let launch = &case.launch;
    let extra = match &case.extra {
        Extra::Nothing => String::new(),
        extra => format!("{extra:?}"),
    };
    let bytes = case.ptx.bytes().chain(launch.arguments.concat()).chain(extra.bytes());
    let bytes = bytes.map(u64::from);
    let sizes = launch.grid.into_iter().chain(launch.block).map(u64::from);
    digest(bytes.chain(sizes).chain(case.input.iter().copied())) >> 40
}

/// What the file keeps of an output.
pub(crate) fn kept(case: &Case, output: &[u64]) -> Vec<u64> {
    match case.check {
        Check::Exact(ty) => vec![digest(output.iter().map(|&word| same_nan(word, ty))) >> 16],
        Check::Near(_) => output.to_vec(),
    }
}

/// The indices at which two outputs disagree, or two of what is kept of them.
pub(crate) fn differences(case: &Case, ours: &[u64], theirs: &[u64]) -> Vec<usize> {
    let agree = |index: usize| match (&case.check, ours.get(index), theirs.get(index)) {
        (Check::Exact(_), ours, theirs) => ours == theirs,
        (Check::Near(near), Some(&ours), Some(&theirs)) => near(index, ours, theirs),
        _ => false,
    };
    (0..ours.len().max(theirs.len())).filter(|&index| !agree(index)).collect()
}

/// The name and the numbers of each line after the first two.
pub(crate) fn parse(text: &str) -> std::collections::HashMap<&str, Vec<u64>> {
    assert_eq!(text.lines().next(), Some(VERSION));
    let lines = text.lines().skip(2).map(|line| {
        let mut words = line.split(' ');
        (words.next().unwrap(), words.map(|word| u64::from_str_radix(word, 16).unwrap()).collect())
    });
    lines.collect()
}
