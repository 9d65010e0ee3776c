//! Modules that are made up from a fixed seed, and what the parser must make of them.

use kernel_matrix_ptx::{Device, Module, Parameter};
use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngSeed},
};

/// Each kernel's parameters as an element's bytes, an alignment and a length; and its bounds.
type Kernels = Vec<(Vec<(usize, usize, usize)>, u32)>;

fn kernels() -> impl Strategy<Value = Kernels> {
    let parameter = (select(vec![1, 2, 4, 8]), select(vec![8, 16, 64]), 1usize..40);
    vec((vec(parameter, 0..4), 1u32..1025), 1..4)
}

/// What may stand between two tokens.
fn gaps() -> impl Strategy<Value = Vec<String>> {
    vec(r#"[ \t\n]{1,2}|\r\n| //[a-z{}"/*;é ]{0,6}\n| /\*[a-z{}"/;\né]{0,6}\*/"#, 1..12)
}

/// A module, with a space between every two tokens.
fn text(kernels: &Kernels) -> String {
    let mut text = ".version 8.0 .target sm_80 , debug .address_size 64".to_owned();
    text += " .file 1 \"a}.cu\" , 17 , 4";
    for (index, (parameters, threads)) in kernels.iter().enumerate() {
        let one = |(n, (bytes, align, length)): (usize, &(usize, usize, usize))| {
            format!(".param .align {align} .b{} p{n} [ {length} ]", bytes * 8)
        };
        let parameters = Vec::from_iter(parameters.iter().enumerate().map(one)).join(" , ");
        text += &format!(" .visible .entry k{index} ( {parameters} ) .maxntid {threads} , 1 , 1");
        text += " { .reg .b32 %r < 2 > ; { mov.b32 %r1 , 7 ; } ret ; }";
    }
    text
}

fn spread(text: &str, gaps: &[String]) -> String {
    text.split_whitespace().zip(gaps.iter().cycle()).flat_map(|(word, gap)| [word, gap]).collect()
}

fn initial_value(declaration: &str) -> [u8; 8] {
    let module = Module::parse(&format!(".target sm_80\n.global {declaration};")).unwrap();
    let (mut device, mut bytes) = (Device::new(), [0; 8]);
    let (address, size) = device.symbol(&module, "x").unwrap();
    device.read(address, &mut bytes[..size]).unwrap();
    bytes
}

proptest! {
    #![proptest_config(Config {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn layout_and_comments_change_nothing(kernels in kernels(), gaps in gaps()) {
        let module = Module::parse(&spread(&text(&kernels), &gaps))?;
        prop_assert_eq!(module.target(), "sm_80");
        prop_assert_eq!(module.kernels().count(), kernels.len());
        for (index, (parameters, threads)) in kernels.iter().enumerate() {
            let kernel = module.kernel(&format!("k{index}")).unwrap();
            let one = |&(bytes, align, length)| Parameter { size: bytes * length, align };
            prop_assert_eq!(kernel.parameters(), Vec::from_iter(parameters.iter().map(one)));
            prop_assert_eq!(kernel.max_threads(), *threads);
            prop_assert_eq!(kernel.unsupported(), Vec::<String>::new());
        }
    }

    #[test]
    fn a_kernel_that_is_cut_short_is_never_offered(kernels in kernels(), cut: Index) {
        let text = text(&kernels);
        let text = &text[..cut.index(text.len())];
        if let Ok(module) = Module::parse(text) {
            prop_assert_eq!(module.kernels().count(), text.matches("ret ; }").count());
            prop_assert_eq!(module.kernels().count(), text.matches(".entry").count());
        }
    }

    #[test]
    fn a_stray_word_is_reported_on_its_line(kernels in kernels(), gaps in gaps()) {
        let before = spread(&text(&kernels), &gaps);
        let error = Module::parse(&format!("{before} stray\n\n.global .b8 x;")).unwrap_err();
        prop_assert_eq!(error.line, 1 + before.matches('\n').count());
    }

    #[test]
    fn a_number_has_the_same_bits_in_every_spelling(n: u64, x in prop::num::f64::NORMAL) {
        let negated = format!("-{}", n.wrapping_neg());
        for text in [format!("{n}U"), format!("{n:#x}"), format!("0{n:o}"), format!("{n:#b}"), negated] {
            prop_assert_eq!(initial_value(&format!(".u64 x = {text}")), n.to_le_bytes(), "{}", text);
        }
        let round = format!("{}e-{}", n % 10 + 1, n % 7);
        for (text, x) in [
            (format!("0d{:016X}", x.to_bits()), x),
            (format!("{x:.17e}"), x),
            (round.clone(), round.parse().unwrap()),
        ] {
            prop_assert_eq!(initial_value(&format!(".f64 x = {text}")), x.to_le_bytes(), "{}", text);
        }
    }
}
