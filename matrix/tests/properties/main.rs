//! What must hold for any input. The seed is fixed, so every run tries the same ones.

mod cover;
mod lists;
mod search;
mod shards;

use kernel_matrix_cells::{Cell, Gcc, Toolkit, Version};
use proptest::{
    prelude::*,
    sample::subsequence,
    test_runner::{Config, RngSeed},
};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn v(text: &str) -> Version {
    text.parse().unwrap()
}

/// Releases of one major version in rising order, some with patches and two-digit minors.
fn releases(major: u32) -> impl Strategy<Value = Vec<Version>> {
    let series = |minor| (0..3).map(move |patch| v(&format!("{major}.{minor}.{patch}")));
    subsequence(Vec::from_iter((0..13).flat_map(series)), 2..30)
}

fn cell(torch: Option<&str>, cuda: &str, gcc: &str, python: &str, glibc: &str) -> Cell {
    Cell {
        torch: torch.map(|torch| v(torch).into()),
        toolkit: if cuda == "none" { Toolkit::None } else { Toolkit::Cuda(v(cuda).into()) },
        gcc: Gcc::Named(v(gcc)),
        python: v(python),
        glibc: v(glibc),
        setuptools: None,
        arch: Vec::new(),
    }
}

/// A matrix with unsupported cells, and with holes such as excludes make.
fn matrix() -> impl Strategy<Value = Vec<Cell>> {
    let some = |all: &'static str| {
        let all = Vec::from_iter(all.split(' '));
        subsequence(all.clone(), 1..=all.len())
    };
    let axes = (
        some("2.1 2.6 2.10 2.16"),
        some("none 12.1 12.9 13.0"),
        some("12 13 14"),
        some("3.11 3.12 3.13"),
        some("2.17 2.28"),
        prop::collection::vec(prop::bool::weighted(0.85), 23),
    );
    axes.prop_map(|(torches, toolkits, gccs, pythons, glibcs, kept)| {
        let mut cells = Vec::new();
        for (torch, cuda) in torches.iter().flat_map(|t| toolkits.iter().map(move |c| (t, c))) {
            for (gcc, python) in gccs.iter().flat_map(|g| pythons.iter().map(move |p| (g, p))) {
                cells
                    .extend(glibcs.iter().map(|glibc| cell(Some(torch), cuda, gcc, python, glibc)));
            }
        }
        let mut kept = kept.into_iter().cycle();
        cells.retain(|_| kept.next() == Some(true));
        cells
    })
}
