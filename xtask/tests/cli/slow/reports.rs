//! The files of a run, `report`, baselines, and what a terminal and GitHub Actions are shown.

use crate::project::{KERNEL, PLAIN_CELL, Project, TARGET};

pub(crate) const FILES: [&str; 6] =
    ["report.json", "report.html", "report.md", "junit.xml", "report.sarif", "support.md"];

#[test]
fn a_saved_run_renders_again_and_a_baseline_excuses_only_what_it_shows() {
    let project = Project::new(&[("kernel-matrix.toml", TARGET), ("k.cu", "#error old\n")]);
    let run = project.run(&format!("matrix {PLAIN_CELL}")).exits(1);
    assert!(run.stdout.lines().last().unwrap().starts_with("next: "), "{}", run.stdout);
    assert!(!(run.stdout + &run.stderr).contains('\x1b'));
    let files = |folder| FILES.map(|name| project.read(&format!("../{folder}/{name}")));
    let written = files("out");
    assert!(written[1].contains("$ "), "the page has no log");

    project.run("report ../out --out ../copy").exits(1);
    project.shell("rm ../out/report.html ../out/junit.xml");
    project.run("report ../out/report.json").exits(1);
    assert!(files("out") == written && files("copy") == written);
    assert_eq!(project.run("report ../out --format markdown").stdout, written[2]);

    let again = format!("matrix {PLAIN_CELL} --baseline ../out --fail-on regression");
    project.write("k.cu", "\n\n#error old\n");
    project.run(&again).exits(0).says("still broken: 1 cell");
    assert_eq!(project.read("../out/baseline.json"), written[0]);
    project.write("k.cu", KERNEL);
    project.run(&again).exits(0).says("newly fixed: 1 cell");
    project
        .run("report ../copy --baseline ../out --fail-on regression")
        .exits(1)
        .says("newly broken");

    project.run("matrix --fail-on regression").exits(2).says("--baseline");
    project.run("matrix --baseline k.cu").exits(2).says("k.cu");
    assert!(FILES.iter().all(|name| !project.root.join("../out").join(name).exists()));
    project.run("report ../out").exits(2).says("report.json");
}

#[test]
fn github_gets_annotations_on_the_repositorys_lines_and_a_summary() {
    let source = "\n#error ::warning::no ##[error]no\n";
    let project = Project::new(&[("ext/kernel-matrix.toml", TARGET), ("ext/a,b.cu", source)]);
    project.write("../summary", "earlier\n");
    let root = project.root.to_str().unwrap();
    let github = [
        ("GITHUB_ACTIONS", "true"),
        ("GITHUB_WORKSPACE", root),
        ("GITHUB_STEP_SUMMARY", "../summary"),
    ];
    let run = project.run_with(&format!("matrix ext {PLAIN_CELL}"), &github).exits(1);
    let log = run.stdout + &run.stderr;
    let obeyed = |line: &&str| line.trim_start().starts_with("::") || line.contains("##[");
    let commands: Vec<_> = log.lines().filter(obeyed).collect();
    assert_eq!(commands.len(), 1, "{log}");
    assert!(commands[0].starts_with("::error file=ext/a%2Cb.cu,line=2,"), "{log}");
    assert_eq!(
        project.read("../summary"),
        format!("earlier\n{}\n", project.read("../out/report.md"))
    );
    assert!(project.read("../out/report.sarif").contains(r#""uri": "ext/a%2Cb.cu""#));
}
