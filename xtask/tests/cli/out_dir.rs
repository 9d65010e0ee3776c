//! Whose the files in `--out` are.

use std::fs::File;

use crate::project::Project;

const REPORT: &str = r#"{"schema": 1, "tool": "0.1.0", "subject": "s", "causes": [], "deny": [],
    "deprecations": [], "shard": {"number": "1/1", "run": "", "total": 1, "positions": [0]},
    "cells": [{"id": "a", "status": "pass", "log": "cells/a/log.txt",
    "tests": [{"name": "t", "status": "pass", "launches": 1}]}]}"#;
const WRITERS: [&str; 5] = ["matrix", "blame", "fix", "merge run", "report run --out ../out"];
const CONTENTS: &str = "find ../out -type f | sort | xargs cksum";

/// A project with a saved run, which has been merged into `../out`.
fn merged() -> Project {
    let project = Project::new(&[("run/report.json", REPORT), ("run/cells/a/log.txt", "log")]);
    project.run("merge run").exits(0);
    project
}

#[test]
fn a_users_file_stops_a_run_before_anything_is_lost() {
    let pytest = r#"<?xml version="1.0" encoding="utf-8"?><testsuites><testsuite name="pytest"/>"#;
    for (name, text) in [
        ("report.md", "# My report\n"),
        ("report.json", r#"{"cells": []}"#),
        ("junit.xml", pytest),
        ("kernel-matrix.lock", "mine"),
        ("cells/notes.txt", "mine"),
    ] {
        let project = merged();
        project.shell("rm ../out/cells/CACHEDIR.TAG");
        project.write(&format!("../out/{name}"), text);
        let before = project.shell(CONTENTS);
        for command in WRITERS {
            project.run(command).exits(2).says(name).says("did not write it");
        }
        assert_eq!(project.shell(CONTENTS), before, "{name}");
    }
}

#[test]
fn a_copy_of_a_run_is_replaced_and_other_files_stay() {
    let project = merged();
    project.write("../out/notes.txt", "mine");
    project.shell("rm ../out/cells/CACHEDIR.TAG");
    for command in ["report ../out", "merge run", "report run --out ../out"] {
        project.run(command).exits(0);
    }
    assert_eq!(project.read("../out/notes.txt"), "mine");
}

#[test]
fn a_folder_that_a_run_holds_is_refused() {
    let project = merged();
    let (before, held) =
        (project.shell(CONTENTS), File::open(project.root.join("../out")).unwrap());
    held.lock().unwrap();
    for command in WRITERS {
        project.run(command).exits(2).says("another run is writing to ../out");
    }
    assert_eq!(project.shell(CONTENTS), before);
    held.unlock().unwrap();
    project.run("merge run").exits(0);
}

#[test]
fn git_ignores_the_default_folder_and_no_other() {
    let project = merged();
    project.shell("git init -q");
    for out in ["kernel-matrix-out", "public"] {
        project.run(&format!("merge run --out {out}")).exits(0);
    }
    assert_eq!(project.shell("git status --porcelain"), "?? public/\n?? run/");
}
