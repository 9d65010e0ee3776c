//! Output that is made up from a fixed seed, and the messages that must come back from it.

use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::*;

fn places() -> impl Strategy<Value = Place> {
    let file = r"(/|\.\./)?[a-z0-9é]([a-z0-9é ()+-]{0,6}/)?[a-z]{1,4}\.(cu|cpp|h)";
    (file, prop_oneof![1u32..500, 10_000u32..200_000]).prop_map(|(file, line)| Place {
        file,
        line: Some(line),
        column: None,
    })
}

/// Words that also mean something to the parser.
const WORDS: &str = "(x|é|'f'|error:|warning:|a\\.c:1:|k\\.cu\\(2\\):|at line 3 of b\\.h|ld:|\
                     undefined reference to|required from|In function|note:)";

/// A message, and how nvcc or gcc prints it with the source that it quotes and what led to it.
fn messages() -> impl Strategy<Value = (Message, String)> {
    let words = || prop::string::string_regex(&format!("{WORDS}( {WORDS}){{0,4}}")).unwrap();
    let parts = (any::<[bool; 2]>(), places(), words(), words(), vec(places(), 0..3));
    parts.prop_map(|([by_nvcc, is_error], place, text, source, trail)| {
        let (severity, word) =
            if is_error { (Severity::Error, "error") } else { (Severity::Warning, "warning") };
        let at = |place: &Place| (place.file.clone(), place.line.unwrap_or_default());
        let ((file, line), led) = (at(&place), trail.iter().map(at));
        let mut output;
        if by_nvcc {
            output = format!("{file}({line}): {word} #20-D: {text}\n    {source}\n    ^\n");
            output.extend(led.map(|(file, line)| {
                format!(
                    "          detected during instantiation of \"f\" at line {line} of {file}\n"
                )
            }));
        } else {
            output = format!("{file}: In instantiation of 'void f()':\n");
            output.extend(led.map(|(file, line)| format!("{file}:{line}:   required from here\n")));
            output += &format!("{file}:{line}: {word}: {text}\n{line:>5} | {source}\n      | ^~\n");
            output += &format!("{file}:{line}: note: {source}\n");
        }
        (Message { severity, place: Some(place), text, trail }, output)
    })
}

proptest! {
    #![proptest_config(Config {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn every_message_comes_back_and_nothing_else(all in vec(messages(), 1..4), crlf: bool) {
        let (expected, output): (Vec<_>, String) = all.into_iter().unzip();
        let output = if crlf { output.replace('\n', "\r\n") } else { output };
        prop_assert_eq!(parse(&output), expected, "{}", output);
    }
}
