//! Compares the executor with what a GPU answered. This needs no GPU and no compiler.

mod answers;
mod cases;

use std::collections::HashSet;
use std::process::Command;

use kernel_matrix_ptx::{QUALIFIERS, forms};

const ANSWERS: &str = include_str!("answers.txt");
const RECORD: &str = "on a GPU, run `cargo run -p kernel-matrix-ptx --example record`";

#[test]
fn every_form_has_an_answer() {
    let answers = answers::parse(ANSWERS);
    let covered: HashSet<_> = answers.keys().filter_map(|name| name.split('/').next()).collect();
    let wanted = forms().iter().map(|form| &*form.opcode).chain(QUALIFIERS.iter().copied());
    let missing: Vec<_> = wanted.filter(|name| !covered.contains(name)).collect();
    assert!(missing.is_empty(), "give these a case, and {RECORD}: {missing:?}");
}

#[test]
fn the_executor_agrees_with_the_gpu() {
    let (mut answers, mut failures) = (answers::parse(ANSWERS), Vec::new());
    for case in cases::all() {
        let recorded =
            answers.remove(&*case.name).filter(|words| words[0] == answers::question(&case));
        let failure = match (recorded, case.execute()) {
            (None, _) => format!("is new or has changed: {RECORD}"),
            (_, Err(error)) => error.to_string(),
            (Some(theirs), Ok(ours)) => {
                let ours = answers::kept(&case, &ours);
                let Some(&at) = answers::differences(&case, &ours, &theirs[1..]).first() else {
                    continue;
                };
                format!(
                    "word {at} is {:x?}, but the GPU's is {:x?}",
                    ours.get(at),
                    theirs.get(at + 1)
                )
            }
        };
        failures.push(format!("{}: {failure}", case.name));
    }
    failures.extend(answers.keys().map(|name| format!("{name}: has an answer but no case")));
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn so_does_its_code_for_processors_without_avx2() {
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "the_executor_agrees_with_the_gpu"])
        .env("KERNEL_MATRIX_PTX_PORTABLE", "1")
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
}
