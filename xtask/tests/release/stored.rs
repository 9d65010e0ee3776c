//! The release's configuration, lock, report, bundle and times lose nothing when they are read.

use kernel_matrix_cells::{
    Config, Lock,
    results::{Bundle, bench::Bench},
};
use lazy_regex::regex;
use serde_json::Value;

use crate::{project::Project, read};

fn stored() -> Project {
    Project::copy_of("tests/release/stored")
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

/// `new` has every field and value of `old`, and may have more fields.
#[track_caller]
fn assert_keeps(old: &Value, new: &Value, place: &str) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            for (key, value) in old {
                let Some(kept) = new.get(key) else { panic!("{place}/{key} is lost") };
                assert_keeps(value, kept, &format!("{place}/{key}"));
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (index, (value, kept)) in old.iter().zip(new).enumerate() {
                assert_keeps(value, kept, &format!("{place}/{index}"));
            }
        }
        _ => assert_eq!(old, new, "at {place}"),
    }
}

/// Every key below `value`, with the JSON pointer of its table.
fn keys(value: &Value, pointer: &str, found: &mut Vec<(String, String)>) {
    for (key, inner) in value.as_object().into_iter().flatten() {
        found.push((pointer.to_owned(), key.clone()));
        keys(inner, &format!("{pointer}/{key}"), found);
    }
    for (index, inner) in value.as_array().into_iter().flatten().enumerate() {
        keys(inner, &format!("{pointer}/{index}"), found);
    }
}

#[test]
fn every_key_of_the_configuration_counts() {
    // What was read, without its places in the text.
    let meaning = |value: &Value| {
        let config = Config::parse(&toml::to_string(value).unwrap()).ok()?;
        Some(regex!(r"span: \d+\.\.\d+").replace_all(&format!("{config:?}"), "").into_owned())
    };
    let mut names = Vec::new();
    // `compile-commands` cannot stand beside a target.
    for file in ["kernel-matrix.toml", "database.toml"] {
        let whole: Value = toml::from_str(&read(&format!("stored/{file}"))).unwrap();
        let (expected, mut used) = (meaning(&whole).unwrap(), Vec::new());
        keys(&whole, "", &mut used);
        for (table, key) in used {
            let mut less = whole.clone();
            less.pointer_mut(&table).unwrap().as_object_mut().unwrap().remove(&key);
            assert!(meaning(&less).as_ref() != Some(&expected), "{table}/{key} is dropped");
            names.push(key);
        }
    }
    for line in read("names/configuration-keys.txt").lines().skip(1) {
        let last = line.rsplit(' ').next().unwrap();
        assert!(last.starts_with('=') || names.iter().any(|name| name == last), "unused: {line}");
    }
}

#[test]
fn the_configuration_selects_the_same_cells() {
    let project = stored();
    project.write("scale.cu", "");
    let wide = project.run("plan --profile wide").exits(0).says("47 cells to build");
    wide.says("--torch 2.5.1,2.10.0,2.11.0,2.16.0 --cuda 12.8.93,12.9.86 --rocm 7.1.25424");
    let quick = project.run("plan").exits(0).says("2 cells to build");
    quick.says("--torch none --cuda 12.9.86,13.0.88").says("--gcc 14.4.0 --python 3.12.15");
}

#[test]
fn the_lock() {
    let text = read("stored/kernel-matrix.lock");
    let again = Lock::parse(&text).unwrap().to_string();
    assert_keeps(&toml::from_str(&text).unwrap(), &toml::from_str(&again).unwrap(), "");
}

#[test]
fn the_report() {
    let project = stored();
    let again = project.run("report run --format json").exits(0).stdout;
    assert_keeps(&json(&read("stored/run/report.json")), &json(&again), "");
    project.run("report run --out ../out --baseline run").exits(0).says("still broken: 1 cell");
    project.run("merge run").exits(0).outcomes(&["pass", "fail:compile"]);
}

#[test]
fn a_bundles_manifest_and_results() {
    for name in ["bundle.json", "results.json"] {
        let text = read(&format!("stored/run/{name}"));
        let again = serde_json::to_value(Bundle::parse(&text).unwrap()).unwrap();
        assert_keeps(&json(&text), &again, name);
    }

    // Its digests still hold, and its code and cases are read. With no card, none of them runs.
    let project = stored();
    project.run_with("bundle --run run", &[("CUDA_VISIBLE_DEVICES", "")]).exits(3);
    let cell = &json(&project.read("results.json"))["cells"][0];
    assert_eq!((&cell["error"], &cell["numerics"][0]["case"]), (&Value::Null, &"scale".into()));

    project.run("merge run/results.json run").exits(0);
    project.replace("run/results.json", "not-run", "fail");
    project.run("merge run/results.json run").outcomes(&["fail:numerics", "fail:compile"]);
}

#[test]
fn the_times_of_bench() {
    let text = read("stored/bench.json");
    let bench: Bench = serde_json::from_str(&text).unwrap();
    assert_keeps(&json(&text), &serde_json::to_value(bench).unwrap(), "");
}
