//! `plan`, which selects cells and builds none.

use serde_json::Value;

use crate::project::{KERNEL, Project, RELEASES, TARGET};

#[test]
fn usual_spellings_and_windows_files_are_understood() {
    let project = Project::new(&[("k.cu", KERNEL), ("kernel-matrix.toml", TARGET)]);
    let plan = |flags: &str| project.run(&format!("plan {flags}")).exits(0).stdout;
    let expected = plan("--torch 2.6.0,2.10 --cuda 12.9");
    assert!(expected.contains("--torch 2.6.0,2.10.0 --cuda 12.9."), "{expected}");
    assert_eq!(plan("--torch 2.6.0+cu124,v2.10 --cuda cu129"), expected);
    let axes = "[axes]\ntorch = ['2.6.0+cu124', 'v2.10']\ncuda = 'cu129'\n";
    let saved = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    project.write("kernel-matrix.toml", &saved(&format!("{TARGET}\n{axes}")));
    assert_eq!(plan(""), expected);

    project.write("report.json", &saved(include_str!("../../../reports/tests/runs/schema-1.json")));
    project.run("report report.json --format text --baseline report.json").says("still broken");
}

#[test]
fn a_plan_hands_its_cover_to_the_jobs() {
    let config = format!("{TARGET}\n[profiles.wide]\ncover = 'pairwise'\n");
    let project = Project::new(&[("k.cu", KERNEL), ("kernel-matrix.toml", &config)]);
    let cells = "--cuda 12.9,13.0 --gcc 12,13 --python 3.11,3.12";
    let plan = |flags: &str| project.run(&format!("plan {cells} {flags}"));
    plan("").exits(0).says("8 cells to build");
    plan("--profile wide").exits(0).says("4 cells to build").says(", python 3.11.");
    plan("--profile wide --cover all").exits(0).says("8 cells to build").says("--cover all");
    let github = plan("--cover pairwise --format github").says("leaves 4 of 8 cells unchecked");
    let jobs: Value = serde_json::from_str(&github.stdout).unwrap();
    assert!(jobs["include"][0]["args"].as_str().unwrap().contains("--cover pairwise"));
    plan("--cover pairwize").exits(2).says("Did you mean `pairwise`?");
}

#[test]
fn a_github_plan_names_exact_releases_and_leaves_the_last_report_alone() {
    let project = Project::new(&[("kernel-matrix.toml", TARGET), ("k.cu", KERNEL)]);
    project.write("kernel-matrix-out/report.json", "kept");
    let plan = "plan --cuda 12.9,latest --gcc 13 --deny deprecated --format github --shards 5";
    let matrix: Value = serde_json::from_str(&project.run(plan).exits(0).stdout).unwrap();
    let jobs = matrix["include"].as_array().unwrap();
    assert_eq!(jobs.iter().map(|job| &job["shard"]).collect::<Vec<_>>(), ["1/2", "2/2"]);
    let args = jobs[0]["args"].as_str().unwrap();
    assert!(args.contains("--cuda 12.9.") && !args.contains("latest"), "{args}");
    assert!(args.ends_with("--deny deprecated"), "{args}");
    assert_eq!(project.read("kernel-matrix-out/report.json"), "kept");

    // The plan's words select what the user's did.
    let listed = |flags: &str| project.run(&format!("plan {flags} --shards 2")).exits(0).stdout;
    assert_eq!(listed(args), listed("--cuda 12.9,latest --gcc 13 --deny deprecated"));
    project
        .run("plan --format slurm --baseline kernel-matrix-out")
        .exits(2)
        .says("its own baseline");
    project.run("plan --torch 2.5 --cuda 13.0").exits(3).says("nothing was selected");
}

#[test]
fn a_fixed_list_of_releases_takes_the_place_of_the_registries() {
    let list = r#"{"offered": {"cuda": ["12.6.1", "12.8.2"], "gcc": ["13.1.0"],
        "python": ["3.12.1"], "glibc": ["2.28"]}}"#;
    let project = Project::new(&[("kernel-matrix.toml", TARGET), ("k.cu", KERNEL), ("list", list)]);
    let plan = |file| project.run_with("plan --cuda latest", &[(RELEASES.0, file)]);
    plan("list").exits(0).says("--cuda 12.8.2");
    plan("absent").exits(2).says("KERNEL_MATRIX_RELEASES names absent");
    plan("k.cu").exits(2).says("KERNEL_MATRIX_RELEASES names k.cu");
}
