//! `blame` on known breakages.

use serde_json::{Value, json};

use crate::project::{CELL, KERNEL, Project, RELEASES, Run, setup_py};

/// The cause's changes as `axis last_good first_bad`, and its cleared axes.
fn cause(run: &Run) -> (Vec<String>, Vec<String>) {
    let list = |key: &str, fields: &[&str]| {
        let text = |item: &Value| {
            fields.iter().map(|f| item[f].as_str().unwrap_or("-")).collect::<Vec<_>>().join(" ")
        };
        run.report["causes"][0][key].as_array().unwrap().iter().map(text).collect()
    };
    (list("axes", &["axis", "last_good", "first_bad"]), list("cleared", &["axis"]))
}

/// Blames a library of C++ sources, with three releases of gcc on offer.
fn blame_on_gcc(files: &[(&str, &str)], flags: &str) -> Run {
    let project = Project::new(files);
    let sources = Vec::from_iter(files.iter().map(|file| file.0).filter(|n| n.ends_with(".cpp")));
    project.write("kernel-matrix.toml", &format!("[[target]]\nname = 'k'\nsources = {sources:?}"));
    let releases = json!({"offered": {
        "gcc": ["11.4.0", "12.4.0", "13.4.0"], "python": ["3.12.15"], "glibc": ["2.28"],
        "torch": [], "cuda": [], "setuptools": [],
    }});
    project.write("../releases.json", &releases.to_string());
    let offered = [(RELEASES.0, "../releases.json")];
    project.run_with(&format!("blame --cuda none {flags}"), &offered).exits(1)
}

/// The headline of each cause, with the first error under it.
fn findings(run: &Run) -> Vec<String> {
    let line = |text: &str, start: &str| {
        text.lines().find_map(|line| line.trim().strip_prefix(start)).unwrap().to_owned()
    };
    let causes = run.stdout.split("### ").skip(1);
    causes.map(|text| format!("{}: {}", line(text, "project: "), line(text, "error: "))).collect()
}

#[test]
fn a_wrong_hint_of_a_rule_does_not_change_the_answer() {
    let source = "#if __GNUC__ < 12\n#include <cstdint>\n#endif\nnamespace std {}\nint n = sizeof(std::uint32_t);";
    let run = blame_on_gcc(&[("k.cpp", source)], "--gcc 13");
    assert_eq!(cause(&run).0, ["gcc 11.4.0 12.4.0"]);
}

#[test]
fn each_distinct_failure_gets_its_own_cause() {
    let from = |gcc, name| format!("#if __GNUC__ >= {gcc}\n#error {name}\n#endif\n");
    let (early, late) = (from(12, "early"), from(13, "late"));
    let expected = ["broken by gcc 12.4.0: #error early", "broken by gcc 13.4.0: #error late"];
    let in_one_file = blame_on_gcc(&[("k.cpp", &format!("{late}{early}"))], "--gcc 13");
    assert_eq!(findings(&in_one_file), expected);
    let files = [("a.cpp", &*early), ("b.cpp", &from(12, "too")), ("c.cpp", &late)];
    assert_eq!(findings(&blame_on_gcc(&files, "--gcc 13")), expected);

    let old = "#if __GNUC__ < 12\n#error old\n#endif\n";
    let in_two_cells = blame_on_gcc(&[("k.cpp", &format!("{late}{old}"))], "--gcc 11,13");
    assert_eq!(findings(&in_two_cells), [expected[1], "broken by gcc before 12.4.0: #error old"]);
}

#[test]
fn a_release_in_which_only_the_failing_file_compiles_is_not_called_good() {
    let other = "#if __GNUC__ == 12\n#error other\n#endif\n";
    let files = [("a.cpp", "#if __GNUC__ >= 13\n#error late\n#endif\n"), ("b.cpp", other)];
    let run = blame_on_gcc(&files, "--gcc 13");
    assert_eq!(cause(&run).0, ["gcc 11.4.0 13.4.0"]);
    assert_eq!(findings(&run)[1], "broken by gcc 12.4.0: #error other");
}

#[test]
fn failures_are_told_apart_by_their_lines_and_their_symbols() {
    let headlines = |source: &str| {
        let run = blame_on_gcc(&[("k.cpp", source)], "--gcc 13");
        findings(&run)
            .into_iter()
            .map(|text| text.split(':').next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let from = |gcc, line| format!("#if __GNUC__ >= {gcc}\n{line}\n#endif\n");
    let both = ["broken by gcc 12.4.0", "broken by gcc 13.4.0"];
    assert_eq!(headlines(&(from(12, "#error same") + &from(13, "#error same"))), both);
    let calls = from(12, "int a(); int x = a();") + &from(13, "int b(); int y = b();");
    assert_eq!(headlines(&calls), both);
    let beside_a_typo = from(0, "int x = typo;") + &from(13, "#error late");
    assert_eq!(headlines(&beside_a_typo), ["fails on every version tried", both[1]]);
}

#[test]
fn dispatching_on_type_is_blamed_on_torch_and_not_on_cuda() {
    let run =
        Project::case("dispatch-type").run("blame --torch 2.6.0 --cuda 12.9 --gcc 12").exits(1);
    let (changes, cleared) = cause(&run);
    assert_eq!(changes, ["torch 2.5.1 2.6.0"]);
    assert_eq!(cleared, ["gcc", "cuda"]);
    let built = run.cells().iter().filter(|cell| cell["status"] != "unsupported");
    let built = Vec::from_iter(built.map(|cell| cell["reproduce"].as_str().unwrap()));
    assert_eq!(built.len(), 3, "{built:#?}");
    let run = run.says("broken by torch 2.6.0").says("(`<torch 2.5.1>/include/ATen/Dispatch.h:");
    run.says("scalar_type(const at::DeprecatedTypeProperties&");
}

#[test]
fn a_missing_include_is_blamed_on_gcc() {
    let run = Project::case("missing-cstdint").run(&format!("blame {CELL}")).exits(1);
    let (changes, cleared) = cause(&run);
    assert!(
        matches!(&changes[..], [only] if only.starts_with("gcc 12.") && only.ends_with(" 13.1.0")),
        "{changes:?}"
    );
    assert_eq!(cleared, ["torch", "cuda"]);
}

#[test]
#[ignore = "a long sweep: cargo test -p kernel-matrix -- --ignored"]
fn a_header_that_one_nvcc_rejects_is_blamed_on_both() {
    let run =
        Project::case("list-header").run("blame --torch 2.11.0 --cuda 13.3 --gcc 13").exits(1);
    let (changes, _) = cause(&run);
    let axes: Vec<_> = changes.iter().filter_map(|change| change.split(' ').next()).collect();
    assert_eq!(axes, ["torch", "cuda"]);
    assert_eq!(run.report["causes"][0]["removed"], json!([]));
    run.says("together").says("fixed in");
}

#[test]
fn a_subject_that_passes_has_nothing_to_blame() {
    let project = Project::new(&[("k.cu", KERNEL), ("setup.py", &setup_py(""))]);
    let run = project.run(&format!("blame {CELL}")).exits(0).says("nothing to blame");
    assert_eq!(run.report["causes"], json!([]));
}

#[test]
fn a_failing_test_is_blamed_on_a_release_after_one_in_which_it_passed() {
    let tests = r#"
import subprocess
import pytest

GCC = int(subprocess.check_output(["gcc", "-dumpversion"]).split(b".")[0])

def test_old_compiler():
    if GCC == 12:
        pytest.skip("no telling")
    assert GCC < 13

def test_nothing_else():
    assert GCC > 11
"#;
    let run = blame_on_gcc(&[("k.cpp", "int k;"), ("test_k.py", tests)], "--gcc 13 --test");
    // gcc 11 fails another test, and gcc 12 passes as a whole.
    assert_eq!(cause(&run).0, ["gcc 11.4.0 13.4.0"]);
    assert_eq!(run.report["causes"][0]["test"], "test_k.py::test_old_compiler");
    run.says("this test fails").says("test_old_compiler").says("no verdict on 12.");
}
