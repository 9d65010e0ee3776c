//! `--shard`, `plan` and `merge`. `.ci/slurm` takes a plan through a real Slurm.

use std::process::Command;

use serde_json::Value;

use crate::{
    project::{KERNEL, Project},
    reports::TARGET,
};

const CELLS: &str = "--cuda 12.9,13.0 --gcc 12,13";

/// A report without the times and the work, which no two runs share.
pub(crate) fn timeless(mut report: Value) -> Value {
    for cell in report["cells"].as_array_mut().unwrap() {
        (cell["seconds"], cell["work"]) = (Value::Null, Value::Null);
    }
    report
}

#[test]
fn a_sharded_run_and_its_merge_equal_the_whole_run() {
    let source = format!("#if __CUDACC_VER_MAJOR__ > 12\n#error too new\n#endif\n{KERNEL}");
    let project = Project::new(&[("kernel-matrix.toml", TARGET), ("k.cu", &source)]);
    let whole = project.run(&format!("matrix {CELLS}")).exits(1).says("broken by cuda 13.0");
    let (files, comment) = ("cd ../out && find . -type f | sort", "../out/report.md");
    let expected = (timeless(whole.report), project.shell(files), project.read(comment));
    project.shell("rm -r ../out");

    // The shards' folders are inside the subject, as they are in a CI job.
    project.run(&format!("matrix {CELLS} --shard 2/2 --out shards/2")).exits(1);
    project.run(&format!("matrix {CELLS} --shard 1/2 --out shards/1")).exits(0);
    for inputs in ["shards", "shards/2/report.json shards/1"] {
        let merged = project.run(&format!("merge {inputs}")).exits(1);
        assert_eq!(
            (timeless(merged.report), project.shell(files), project.read(comment)),
            expected
        );
    }

    project.run("merge shards/1").exits(3).says("shard 2/2 is missing");
    project.run("merge shards/1 shards/lost").exits(3).says("shards/lost");
    project.run("merge shards/1 shards/1").exits(3).says("shard 1/2 is repeated");
    project.run("merge shards/1 --out shards/1").exits(2).says("replace one of its own inputs");
    project.run("merge shards/lost").exits(2).says("nothing to merge");

    // Both shards pass now, but not on the same sources.
    project.write("k.cu", KERNEL);
    project.run(&format!("matrix {CELLS} --shard 2/2 --out shards/2")).exits(0);
    project.run("merge shards").exits(3).says("shard 2/2 is foreign");
    project.run("matrix --shard 3/2").exits(2).says("there is no shard 3/2");
}

#[test]
fn a_merge_brings_along_what_a_bundle_needs_and_takes_its_results() {
    let build = r#"{"executor": "cuda", "library": "cells/a/device.so", "library_sha256": "",
        "snapshots": "cells/snapshots-1", "snapshots_sha256": ""}"#;
    let report = format!(
        r#"{{"schema": 1, "tool": "0.1.0", "subject": "s", "causes": [], "deprecations": [],
            "deny": [], "shard": {{"number": "1/1", "run": "", "total": 1, "positions": [0]}},
            "cells": [{{"id": "a", "status": "pass", "device_build": {build}, "case_build": {}}}]}}"#,
        build.replace("snapshots-1", "cases-1").replace("cells/a/device", "cells/case")
    );
    let project = Project::new(&[("1/report.json", &report)]);
    let files = ["a/device.so", "a/new/b.snap", "case.so", "cases-1/c", "snapshots-1/d.snap"];
    files.iter().for_each(|name| project.write(&format!("1/cells/{name}"), name));
    project.write("../out/cells/a/stale", "");
    project.run("merge 1").exits(0);
    assert_eq!(files.map(|name| project.read(&format!("../out/cells/{name}"))), files);
    assert!(!project.root.join("../out/cells/a/stale").exists());

    let cell = format!(r#"{{"id": "a", "build": {build}, "error": "the GPU fell off"}}"#);
    project.write("results.json", &format!(r#"{{"bundle_format": 1, "cells": [{cell}]}}"#));
    for inputs in ["results.json", "results.json 1"] {
        project.run(&format!("merge {inputs}")).exits(3).says("the GPU fell off");
    }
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
fn a_hostile_name_stays_one_word_in_a_slurm_plan() {
    let name = "a b'c\"$(touch ran)`touch ran`;%a\\\n#SBATCH x";
    let project = Project::new(&[(&format!("{name}/kernel-matrix.toml"), TARGET)]);
    project.write(&format!("{name}/k.cu"), KERNEL);
    let out = format!("{name}.out");
    let plan = Command::new(env!("CARGO_BIN_EXE_kernel-matrix"))
        .args(["plan", name, "--cuda", "12.9", "--gcc", "13", "--format", "slurm"])
        .args(["--env", &format!("A={name}"), "--out", &out])
        .current_dir(&project.root)
        .output();
    project.write("plan.sh", &String::from_utf8(plan.unwrap().stdout).unwrap());

    // This sbatch runs each job at once.
    let sbatch = "#!/bin/sh\nfor word; do :; done\n\
                  SLURM_ARRAY_TASK_ID=1 sh -c \"${word#--wrap=}\" && echo '7;cluster'\n";
    project.write("bin/sbatch", sbatch);
    let said =
        project.shell("chmod +x bin/sbatch && GITHUB_ACTIONS= PATH=$PWD/bin:$PATH sh plan.sh");
    assert!(said.starts_with("Submitted the shards as job array 7\n"), "{said}");
    let report: Value = serde_json::from_str(&project.read(&format!("{out}/report.json"))).unwrap();
    assert_eq!([&report["subject"], &report["cells"][0]["status"]], [name, "pass"]);
    assert_eq!(project.shell("find .. -name ran"), "");
}
