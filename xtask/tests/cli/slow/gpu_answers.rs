//! The PTX executor against a real GPU's answers to the built-in cases.

use std::fs;

use crate::{
    answers::{ANSWERS, FORMAT, NVCC, answers},
    project::Project,
};

#[test]
fn the_executor_gives_the_gpus_answers() {
    let project = Project::copy_of("../kernels");
    let folders = project.run("toolchains install --cuda 13.0 --gcc 13").exits(0).stdout;
    let (cuda, gcc) = folders.trim().split_once('\n').unwrap();
    project.shell(&format!(
        "PATH='{cuda}/bin:{gcc}/programs':$PATH; {NVCC} --keep -c */*.cu; \
         g++ -shared -o lib.so *.o"
    ));
    let ptx = project.shell("printf -- '--ptx %s ' *.ptx");
    project.run(&format!("run-cases ptx lib.so snapshots outcomes {ptx}")).exits(0);
    let (answers, _) = answers(&project.read("outcomes"));

    let recorded = fs::read_to_string(ANSWERS).unwrap();
    assert_eq!(recorded.lines().next(), Some(FORMAT));
    let recorded: Vec<_> = recorded.lines().filter_map(|line| line.split_once(" =")).collect();
    assert!(recorded.len() > 400);
    // A case that was added since has no answer, and is held to its snapshot alone.
    let differs = |(name, gpu): &&(&str, &str)| match answers.iter().find(|(own, _)| own == name) {
        Some((_, Ok(digest))) => gpu.trim() != format!("{digest:016x}"),
        Some((_, Err(samples))) => {
            let gpu: Vec<f64> = gpu.split_whitespace().map(|word| word.parse().unwrap()).collect();
            let near =
                |((own, tolerance), gpu): (&(f64, f64), &f64)| (own - gpu).abs() <= *tolerance;
            gpu.len() != samples.len() || !samples.iter().zip(&gpu).all(near)
        }
        None => true,
    };
    let different: Vec<_> = recorded.iter().filter(differs).map(|(name, _)| name).collect();
    assert!(
        different.is_empty(),
        "if a kernel's arithmetic changed, record them again: {different:#?}"
    );
}
