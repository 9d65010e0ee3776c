//! `fix` on known breakages. Each patch is applied by `patch` itself.

use crate::project::{CELL, Project};

/// The project with the patch that `fix` proved on `cells`, and the patch's added lines.
fn mend(case: &str, cells: &str) -> (Project, Vec<String>) {
    let project = Project::case(case);
    let run = project.run(&format!("fix {cells}")).exits(0).says("Proven");
    project.write("../fix.patch", &run.stdout);
    project.shell("patch -p1 < ../fix.patch");
    let added = run
        .stdout
        .lines()
        .filter(|line| !line.starts_with("+++"))
        .filter_map(|l| l.strip_prefix('+'));
    (project, added.map(|line| line.trim().to_owned()).collect())
}

#[test]
fn old_tensor_api_is_mended_and_its_look_alikes_are_not() {
    let (_, added) = mend("legacy-api", CELL);
    assert_eq!(
        added,
        [
            "#include <ATen/ceil_div.h>",
            "#include <c10/cuda/CUDAException.h>",
            "#include <ATen/cuda/CUDAContext.h>",
            "#define REQUIRE_GPU(x) TORCH_CHECK(x.is_cuda(), \"x.type().is_cuda() is false\")",
            "C10_CUDA_CHECK(cudaGetLastError());",
            "AT_DISPATCH_FLOATING_TYPES(values.scalar_type(), \"scale\", [&] {",
            "if (device.type() == at::kCUDA) values.data_ptr<scalar_t>()[0] *= 2;",
            "return at::ceil_div(7, 2);",
        ]
    );
}

#[test]
fn a_missing_include_is_added() {
    assert_eq!(
        mend("missing-cstdint", "--torch 2.10.0 --cuda 12.9 --gcc 12,13").1,
        ["#include <cstdint>"]
    );
}

#[test]
fn a_pinned_standard_is_dropped() {
    let (project, _) = mend("pinned-cxx17", "--torch 2.16.0 --cuda 13.0 --gcc 14");
    assert!(!project.read("setup.py").contains("-std"));
}

#[test]
fn a_template_stub_links_again_on_old_and_new_toolkits() {
    let (project, _) = mend("template-stub", "--torch 2.10.0 --cuda 12.1,13.0 --gcc 12");
    project.run("matrix --torch 2.10.0 --cuda 13.0 --gcc 12").outcomes(&["pass"]);
}

#[test]
fn cccl_removals_are_written_in_place_for_old_and_new_toolkits() {
    let project = Project::case("cub-sum");
    project.replace("total.cu", "*out = sum", "*out = cub::Max()(sum, 0.0f)");
    project
        .run("fix --torch 2.10.0 --cuda 12.1,13.0 --gcc 12 --write")
        .exits(0)
        .outcomes(&["pass", "pass"]);
    assert!(project.read("total.cu").contains("::cuda::std::plus<>()"));
}

#[test]
fn no_patch_is_offered_unless_it_mends_all_and_breaks_nothing() {
    let refused = |project: &Project, cells: &str| {
        let before = project.shell("cat *");
        let run = project.run(&format!("fix {cells} --write")).exits(1).says("No patch is offered");
        assert_eq!((run.stdout.as_str(), project.shell("cat *")), ("", before));
        run
    };
    refused(&Project::case("dropped-arch"), "--torch 2.10.0 --cuda 13.0 --gcc 13")
        .says("Which cards to give up");

    let project = Project::case("missing-cstdint");
    let label = project.read("label.cpp");
    project.write("label.cpp", &format!("{label}int other = undeclared;\n"));
    refused(&project, CELL);
    // The added line mends the file for gcc 13, and breaks it for gcc 12.
    let trap = "#if __GNUC__ == 12\nstatic_assert(__LINE__ == 5);\n#endif\n";
    project.write("label.cpp", &format!("{label}{trap}"));
    refused(&project, "--torch 2.10.0 --cuda 12.9 --gcc 12,13").outcomes(&["pass", "fail:compile"]);
}
