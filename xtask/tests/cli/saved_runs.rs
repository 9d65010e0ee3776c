//! What `report` and `merge` take from a saved run's folder.

use crate::project::Project;

#[test]
fn a_report_reads_and_copies_nothing_outside_its_folder() {
    let cell = |id, log| format!(r#"{{"id": "{id}", "status": "pass", "log": "{log}"}}"#);
    let cells = [cell("../..", "../private"), cell("link", "cells/link/log.txt")].join(",");
    let report = format!(
        r#"{{"schema": 1, "tool": "0.1.0", "subject": "s", "cells": [{cells}], "causes": [],
            "deprecations": [], "deny": []}}"#
    );
    let project = Project::new(&[("run/report.json", &report), ("private", "not for the page")]);
    project.shell("mkdir -p run/cells/link && ln -s ../../../private run/cells/link/log.txt");
    project.run("report run").exits(0);
    project.run("report run --out ../deep/copy").exits(0);
    assert_eq!(project.shell("grep -rl 'not for the page' .."), "../project/private");
    assert_eq!(project.read("run/report.json"), report);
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
