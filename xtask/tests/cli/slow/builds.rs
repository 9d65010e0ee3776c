//! Projects of each build system get the verdicts of their plain builds, which
//! `builds/expected.toml` lists.

use crate::project::Project;

fn expected() -> toml::Table {
    include_str!("../../builds/expected.toml").parse().unwrap()
}

fn check(name: &str) {
    let (all, project) = (expected(), Project::copy_of(&format!("tests/builds/{name}")));
    let case = &all[name];
    let arguments = case.get("args").unwrap_or(&all["args"]).as_str().unwrap();
    let right: Vec<_> = case["outcome"].as_array().unwrap().iter().map(|o| o.as_str()).collect();
    for jobs in [1, 2] {
        project.build_again();
        let run = project.run(&format!("matrix {arguments} --jobs {jobs}"));
        let [cell] = run.cells() else { panic!("not one cell:\n{}", run.stdout) };
        let (status, stage) = (cell["status"].as_str(), cell["stage"].as_str());
        let is_right =
            right.contains(&status) || (status == Some("fail") && right.contains(&stage));
        assert!(is_right, "{status:?} at {stage:?}, with {jobs} jobs:\n{}", run.stdout);
        if let Some(words) = case.get("says") {
            run.says(words.as_str().unwrap());
        }
    }
}

macro_rules! builds {
    ($($test:ident),*) => {
        $(#[test] fn $test() { check(&stringify!($test).replace('_', "-")); })*

        #[test]
        fn every_case_has_a_test() {
            let tested = [$(stringify!($test).replace('_', "-")),*];
            let listed: Vec<_> = expected().into_iter().filter(|(_, case)| case.is_table()).collect();
            assert_eq!(Vec::from_iter(listed.into_iter().map(|(name, _)| name)), tested);
        }
    };
}

builds!(
    always_inline,
    arch_native,
    argv_gated,
    bad_schema,
    clib_broken,
    cmake_torch,
    config_per_extension,
    driver_linked,
    generated_in_build_py,
    generated_then_removed,
    jit_load,
    meson,
    no_kernel_image,
    pinned_setuptools,
    post_strip,
    pyinit_mismatch,
    pyproject_only,
    python_requires,
    retry_flags,
    runpath,
    scikit_build,
    sibling_link,
    system_library,
    twice_registered
);

#[test]
fn a_system_library_is_an_error_until_its_package_is_named() {
    let project = Project::copy_of("tests/builds/system-library");
    project.replace("setup.py", "from torch.utils.cpp_extension import BuildExtension, CppExtension", 
        "from setuptools import Extension as CppExtension\nfrom setuptools.command.build_ext import build_ext as BuildExtension");
    let matrix = "matrix --torch none --cuda none --gcc 12";
    project.run(matrix).outcomes(&["error:compile"]).says("--package zlib");
    project.run(&format!("{matrix} --package zlib")).outcomes(&["pass"]);
}
