//! `--shard`, `plan` and `merge`. `.ci/slurm` takes a plan through a real Slurm.

use std::process::Command;

use serde_json::Value;

use crate::project::{KERNEL, Project, RELEASES, TARGET};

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
fn a_hostile_name_stays_one_word_in_a_slurm_plan() {
    let name = "a b'c\"$(touch ran)`touch ran`;%a\\\n#SBATCH x";
    let project = Project::new(&[(&format!("{name}/kernel-matrix.toml"), TARGET)]);
    project.write(&format!("{name}/k.cu"), KERNEL);
    let out = format!("{name}.out");
    let plan = Command::new(env!("CARGO_BIN_EXE_kernel-matrix"))
        .args(["plan", name, "--cuda", "12.9", "--gcc", "13", "--format", "slurm"])
        .args(["--env", &format!("A={name}"), "--out", &out])
        .env(RELEASES.0, RELEASES.1)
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
