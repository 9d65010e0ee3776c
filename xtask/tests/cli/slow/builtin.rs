//! The three kernels, through every stage and into a bundle.

use serde_json::{Value, json};

use crate::project::Project;

fn count(cell: &Value, executor: &str, status: &str) -> usize {
    let cases = cell["numerics"].as_array().unwrap().iter();
    cases.filter(|case| case["executor"] == executor && case["status"] == status).count()
}

#[test]
fn a_binding_that_dispatches_on_type_warns_on_torch_2_5_and_fails_on_2_6() {
    let project = Project::copy_of("../kernels");
    project.replace(
        "binding/bridge.h",
        "at::kBFloat16, tensor.scalar_type()",
        "at::kBFloat16, tensor.type()",
    );
    let run = project.run("matrix --torch 2.5,2.6 --cuda 12.1,12.9 --arch sm_80");
    let run = run.outcomes(&["pass", "pass", "fail:compile", "fail:compile"]).exits(1);
    for (cell, severity) in run.cells().iter().zip(["warning", "warning", "error", "error"]) {
        let about_type = |d: &Value| {
            let message = d["message"].as_str().unwrap();
            d["severity"] == severity
                && d["file"] == "binding/bridge.h"
                && message.contains("DeprecatedTypeProperties")
        };
        assert!(cell["diagnostics"].as_array().unwrap().iter().any(about_type), "{cell}");
    }
    let change = &run.report["causes"][0]["axes"][0];
    assert_eq!(
        [&change["axis"], &change["last_good"], &change["first_bad"]],
        ["torch", "2.5.1", "2.6.0"]
    );
    assert_eq!(
        run.report["deprecations"][0]["breaks_in"],
        json!({"axis": "torch", "version": "2.6.0"})
    );
    run.says("stops compiling in torch 2.6.0")
        .says("supported: torch 2.5.1 with cuda 12.1.105, 12.9.86");
}

#[test]
fn a_kernel_that_crashes_fails_its_cell() {
    let project = Project::copy_of("../kernels");
    let source =
        project.read("sinkhorn/sinkhorn_cpu.cpp").replace("km_sinkhorn_backward_cpu", "replaced");
    let crash = "extern \"C\" KM_API km_status km_sinkhorn_backward_cpu(const km_sinkhorn_backward_args*) { __builtin_trap(); }";
    project.write("sinkhorn/sinkhorn_cpu.cpp", &format!("{source}\n{crash}\n"));
    let run =
        project.run("matrix --torch 2.10.0 --cuda none --gcc 13").outcomes(&["fail:numerics"]);
    assert_eq!(count(&run.cells()[0], "cpu", "fail"), 1);
    run.exits(1).says("crashed with signal");
}

#[test]
fn a_run_is_bundled_and_only_its_own_results_are_merged() {
    let project = Project::new(&[]);
    // In CI, a cell must match its code-generation snapshot too.
    let cells = "matrix builtin --torch 2.10.0 --cuda 12.9 --rocm 7.1 --arch sm_90,gfx942";
    let run = project.run_with(cells, &[("CI", "true")]);
    let run = run.outcomes(&["pass", "pass"]).exits(0);
    let cases = count(&run.cells()[0], "cpu", "pass");
    assert!(cases > 100, "{cases}");
    assert_eq!(count(&run.cells()[0], "ptx", "pass"), cases);
    assert_eq!(count(&run.cells()[1], "amdgpu", "pass"), cases);
    assert_eq!(count(&run.cells()[1], "hip", "not-run"), cases);
    let tests = run.cells()[0]["tests"].as_array().unwrap();
    assert!(tests.len() > 40 && tests.iter().all(|test| test["status"] == "pass"), "{tests:#?}");
    assert_eq!(run.cells()[1]["stages"]["import"], "partial");

    project.run("bundle ../out").exits(0);
    project.shell("tar xzf ../out/bundle.tar.gz");
    // It has NVIDIA's runtime, which loads the driver, although the tests ran on the emulated one.
    let libraries = "grep -aoh 'lib\\(cuda\\|kernel_matrix_gpu\\)\\.so' */cells/*cuda*/device.so";
    assert_eq!(project.shell(&format!("{libraries} | sort -u")), "libcuda.so");
    // With its cards hidden, even a machine that has one runs nothing, which is not a success.
    assert_eq!(project.shell("CUDA_VISIBLE_DEVICES= kernel-matrix-bundle/run >&2 || echo $?"), "3");
    let bench = project.shell("CUDA_VISIBLE_DEVICES= kernel-matrix-bundle/bench 2>&1 || echo $?");
    assert!(bench.contains("nothing was timed: no") && bench.ends_with('3'), "{bench}");
    project.run("bench").exits(2).says("matrix builtin");
    let mut results: Value = serde_json::from_str(&project.read("results.json")).unwrap();
    assert_eq!(count(&results["cells"][0], "cuda", "not-run"), cases);

    let mut merge = |edit: &dyn Fn(&mut Value)| {
        edit(&mut results["cells"][0]);
        project.write("results.json", &results.to_string());
        project.run("merge results.json")
    };
    let merged = merge(&|cell| cell["numerics"][0]["status"] = "pass".into()).exits(0);
    assert_eq!(merged.cells()[0]["numerics"][2 * cases]["status"], "pass");
    merge(&|cell| cell["numerics"][1]["status"] = "fail".into())
        .outcomes(&["fail:numerics", "pass"])
        .exits(1);
    merge(&|cell| cell["numerics"][1]["status"] = "pass".into()).exits(1);
    merge(&|cell| cell["build"]["library_sha256"] = "0".into()).exits(2).says("other binaries");

    project.shell("for library in ../out/cells/*/device.so; do echo >> $library; done");
    project.run("bundle ../out").exits(2).says("has changed");
}
