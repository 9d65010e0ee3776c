//! Every name in `names/` is found in today's product.

use std::{fs::File, process::Command};

use lazy_regex::regex;
use serde_json::Value;

use crate::{project::Project, read};

const PROGRAM: &str = env!("CARGO_BIN_EXE_kernel-matrix");

/// Every line of a list is there. The lines of `made_up` are not, which shows that `is_there` looks.
#[track_caller]
fn all_found(list: &str, made_up: &[&str], is_there: impl Fn(&str) -> bool) {
    let text = read(&format!("names/{list}"));
    let lines = text.lines().filter(|line| !line.starts_with("# ")).chain(made_up.iter().copied());
    let missing: Vec<_> = lines.filter(|line| !is_there(line)).collect();
    assert_eq!(missing, made_up, "these lines of {list} were not found");
}

#[test]
fn commands_and_flags() {
    let project = Project::new(&[]);
    let made_up =
        ["matrics", "matrix -Z", "matrix --exact VALUE", "report --format pdf", "schema lock"];
    // The parser reads what stands before `--help`, and the command is not run.
    all_found("commands.txt", &made_up, |line| match line.strip_suffix(" VALUE") {
        Some(flag) => project.run(&format!("{flag} --help")).stderr.contains("a value is required"),
        None => project.run(&format!("{line} --help")).stderr.is_empty(),
    });
}

#[test]
fn exit_codes() {
    let project = Project::new(&[]);
    for (status, code) in [("pass", 0), ("fail", 1), ("no-such-status", 2), ("error", 3)] {
        let mut report: Value = serde_json::from_str(&read("stored/run/report.json")).unwrap();
        report["cells"][0]["status"] = status.into();
        project.write("report.json", &report.to_string());
        project.run("report report.json --format text").exits(code);
    }
    project.run("matrix --no-such-flag").exits(2);

    project.shell("mkfifo pipe");
    for (signal, code) in [("INT", 130), ("TERM", 143)] {
        let pipe = project.root.join("pipe");
        let mut run = Command::new(PROGRAM).arg("report").arg(&pipe).spawn().unwrap();
        // This opens once the run has, which then waits for what never comes.
        let _writer = File::create(pipe).unwrap();
        project.shell(&format!("kill -s {signal} {}", run.id()));
        assert_eq!(run.wait().unwrap().code(), Some(code));
    }
}

fn has_path(schema: &Value, node: &Value, path: &[&str]) -> bool {
    let Some((step, rest)) = path.split_first() else { return !node.is_null() };
    if node.is_null() {
        return false;
    }
    let target = node["$ref"].as_str().and_then(|target| schema.pointer(&target[1..]));
    let choices = ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| node[key].as_array());
    if choices.flatten().chain(target).any(|other| has_path(schema, other, path)) {
        return true;
    }
    if let Some(word) = step.strip_prefix('=') {
        let mut words = node["enum"].as_array().into_iter().flatten().chain([&node["const"]]);
        return words.any(|known| known == word);
    }
    let inner = match *step {
        "[]" => &node["items"],
        "*" => &node["additionalProperties"],
        key => &node["properties"][key],
    };
    has_path(schema, inner, rest)
}

#[track_caller]
fn all_in_schema(name: &str, list: &str, made_up: &[&str]) {
    let printed = Project::new(&[]).run(&format!("schema {name}")).exits(0).stdout;
    let schema: Value = serde_json::from_str(&printed).unwrap();
    all_found(list, made_up, |line| has_path(&schema, &schema, &Vec::from_iter(line.split(' '))));
}

#[test]
fn configuration_keys() {
    all_in_schema("config", "configuration-keys.txt", &["axes name", "axes cover =some"]);
}

#[test]
fn report_fields() {
    all_in_schema("report", "report-fields.txt", &["cells [] cells", "cells [] status =fine"]);
}

#[test]
fn the_actions_inputs_and_outputs() {
    let (mut section, mut key, mut entries) = ("", String::new(), Vec::new());
    let action = read("../../../.github/actions/kernel-matrix/action.yml");
    for line in action.lines().filter(|line| !line.is_empty()) {
        let text = line.trim().trim_end_matches(':');
        match line.len() - line.trim_start().len() {
            0 => section = text,
            2 => {
                key = format!("{section} {text}");
                entries.push(key.clone());
            }
            _ => entries.push(format!("{key} {text}")),
        }
    }
    let made_up = ["inputs matrix", "inputs cache default: 1G"];
    all_found("action.txt", &made_up, |line| entries.iter().any(|entry| entry == line));
}

/// Whether `FILE DECLARATION` holds, whatever the file's comments and layout.
fn is_declared(folder: &str, line: &str) -> bool {
    let spaced_tokens = |text: &str| {
        // C++ joins neighbouring strings.
        let text = regex!(r#" "\n *""#).replace_all(text, " ");
        let text = regex!(r"(?s:/\*.*?\*/)|//.*|# .*").replace_all(&text, "");
        let tokens = regex!(r"[\w.]+|\S").find_iter(&text).map(|token| token.as_str());
        format!(" {} ", Vec::from_iter(tokens).join(" "))
    };
    let (file, declaration) = line.split_once(' ').unwrap();
    spaced_tokens(&read(&format!("../../../{folder}/{file}"))).contains(&spaced_tokens(declaration))
}

#[test]
fn the_c_abi() {
    let made_up =
        ["common.h KM_F32 = 2", "common.h typedef struct km_status { int32_t code; } km_status;"];
    all_found("c-abi.txt", &made_up, |line| is_declared("kernels/include/km", line));
}

#[test]
fn the_python_operators() {
    let made_up = ["python/km_kernels/_normalize.py def normalize(images: Tensor, std"];
    all_found("python.txt", &made_up, |line| is_declared("kernels", line));
}
