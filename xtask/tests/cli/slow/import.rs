//! The import stage.

use serde_json::{Value, json};

use crate::project::Project;

const CPU: &str = "matrix --torch none --cuda none --gcc 13";

fn checks(cell: &Value) -> Value {
    let modules = cell["modules"].as_array().unwrap().iter();
    let stem = |module: &Value| module["file"].as_str().unwrap().split('.').next().unwrap().into();
    modules.map(|module| -> (String, _) { (stem(module), module["check"].clone()) }).collect()
}

#[test]
fn libraries_are_loaded_as_their_packages_load_them() {
    let run = Project::case("loading").run(CPU).outcomes(&["pass"]);
    let cell = &run.cells()[0];
    assert_eq!(
        checks(cell),
        json!({
            "good/_C": "import", "good/core": "load", "good/ops_cpu": "load",
            "good/ops_cuda": "import", "needy/_C": "import",
        })
    );
    assert_eq!(cell["modules"][0]["name"], "good._C");
    assert_eq!(cell["modules"][2]["glibc"], "2.2.5");
    assert_eq!(cell["stages"]["import"], "partial");
    let notes = cell["notes"].to_string();
    assert!(notes.contains("No module named 'a_dependency'") && !notes.contains("good"), "{notes}");
}

#[test]
fn each_library_that_would_not_load_is_named_with_the_cause() {
    Project::case("loading")
        .run(&format!("{CPU} --env BROKEN=1"))
        .outcomes(&["fail:import"])
        .says("aborts.so would not load: the process aborted: PATH is taken")
        .says("PyInit_hidden is hidden")
        .says("PyInit_mangled has a C++ name")
        .says("it has no PyInit_plain")
        .says("it has PyInit_old, not PyInit_renamed")
        .says("unbound.so would not load: undefined symbol absent(int)")
        .says("--> wrong/__init__.py:3");
}
