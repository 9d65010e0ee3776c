//! Known breakages get the verdicts of real builds, which `cases/expected.toml` lists.

use serde_json::json;

use crate::project::Project;

fn expected() -> toml::Table {
    include_str!("../../cases/expected.toml").parse().unwrap()
}

/// Each cell is built with `rounds` numbers of jobs, starting from 2 and from 1 in turn.
fn check(name: &str, flags: &str, rounds: usize) {
    let project = Project::case(name);
    for (index, cell) in expected()[name]["cells"].as_array().unwrap().iter().enumerate() {
        let [torch, cuda, gcc, outcome] = [0, 1, 2, 3].map(|i| cell[i].as_str().unwrap());
        for jobs in [2, 1].into_iter().cycle().skip(index).take(rounds) {
            project.build_again();
            let cell = format!("--torch {torch} --cuda {cuda} --gcc {gcc}");
            let run = project.run(&format!("matrix {cell} --jobs {jobs} {flags}"));
            match outcome {
                "pass" => run.outcomes(&["pass"]).exits(0),
                stage => run.outcomes(&[&format!("fail:{stage}")]).exits(1).says("error: "),
            };
        }
    }
}

macro_rules! cases {
    ($($test:ident),*) => {
        $(#[test] fn $test() { check(&stringify!($test).replace('_', "-"), "", 1); })*

        #[test]
        fn every_case_has_a_test() {
            let tested = [$(stringify!($test).replace('_', "-")),*];
            assert_eq!(expected().keys().collect::<Vec<_>>(), tested.iter().collect::<Vec<_>>());
        }
    };
}

cases!(
    clean,
    cub_sum,
    dispatch_type,
    dropped_arch,
    list_header,
    missing_cstdint,
    never_defined,
    own_lerp,
    pinned_cxx17,
    template_stub
);

#[test]
#[ignore = "compiles every case twice more"]
fn every_case_agrees_with_its_exact_build() {
    for name in expected().keys() {
        check(name, "--exact", 2);
    }
}

#[test]
fn one_error_of_many_cells_is_shown_once_with_commands_that_reproduce_it() {
    let project = Project::case("missing-cstdint");
    let run = project.run("matrix --torch 2.5.1,2.10.0 --cuda 12.9 --gcc 12,13").exits(1);
    assert_eq!(
        run.stdout.matches("--> label.cpp:3").count(),
        run.cells()[1]["diagnostics"].as_array().unwrap().len()
    );
    let run = run
        .says("3 | std::string label(std::uint32_t id)")
        .says("in 2 cells: torch 2.5.1, 2.10.0;");
    let cause = &run.report["causes"][0];
    assert_eq!((&cause["axes"][0]["axis"], &cause["axes"][1]), (&json!("gcc"), &json!(null)));
    assert_eq!(cause["cleared"][0], json!({"axis": "torch", "from": "2.5.1", "to": "2.10.0"}));

    let cell = &run.cells()[1];
    let script = cell["diagnostics"][0]["script"].as_str().unwrap();
    assert!(project.shell(&format!("! {script} 2>&1")).contains("label.cpp:3"));
    let (_, flags) = cell["reproduce"].as_str().unwrap().split_once(" matrix").unwrap();
    let again = project.run(&format!("matrix {flags}")).outcomes(&["fail:compile"]);
    assert_eq!(again.cells()[0]["id"], cell["id"]);
}

#[test]
fn device_code_with_pytorchs_headers_builds_on_rocm() {
    let project = Project::case("clean");
    let more = "#include <ATen/cuda/CUDAContext.h>\n#include <c10/cuda/CUDAGuard.h>\n\
        __global__ void grow(c10::complex<float>* z) { *z = std::pow(std::exp(*z), std::sqrt(*z)) * std::abs(*z); }\n\
        void start() { grow<<<1, 1, 0, at::cuda::getCurrentCUDAStream()>>>(nullptr); }\n";
    project.write("twice.cu", &(project.read("twice.cu") + more));
    let run = project.run("matrix --torch 2.5.1,2.16.0 --rocm 6.2,7.1");
    run.outcomes(&["pass", "unsupported", "unsupported", "pass"]);
}

#[test]
fn a_hipified_source_keeps_the_name_and_the_lines_of_the_authors_own() {
    let project = Project::case("dispatch-type");
    let run =
        project.run("matrix --torch 2.10.0 --rocm 7.1 --only twice.cu").outcomes(&["fail:compile"]);
    let diagnostics = run.cells()[0]["diagnostics"].as_array().unwrap();
    let error = diagnostics.iter().find(|d| d["severity"] == "error").unwrap();
    assert_eq!((&error["file"], &error["line"]), (&json!("twice.cu"), &json!(12)));
}
