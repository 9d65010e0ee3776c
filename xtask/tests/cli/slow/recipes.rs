//! Recipes get the verdict of conda-forge's CI, from the solver to their tests.

use std::process::Command;

use serde_json::json;

use super::relocation;
use crate::project::{Project, Run};

pub(super) const RECIPE: &str = "recipe/recipe.yaml";
pub(super) const SCRIPT: &str = "recipe/build.sh";
const PYTHON: &str = "    - python\n    - pip\n    - setuptools\n";
const PYTORCH: &str = "    - pytorch\n    - pytorch * cuda*\n";
const STRICT: &str = "number: 0\n  dynamic_linking: {overlinking_behavior: error}";

/// A PyTorch extension.
fn tiny() -> Project {
    Project::copy_of("tests/feedstocks/tiny")
}

/// A library and a program, with no Python.
pub(super) fn with_cmake() -> Project {
    let project = tiny();
    project.replace(RECIPE, &format!("{PYTHON}{PYTORCH}"), "");
    project.replace(RECIPE, "  host:\n", "    - cmake\n    - ninja\n  host:\n");
    let script = "cmake -GNinja $CMAKE_ARGS -DCMAKE_CUDA_ARCHITECTURES=90 -B tree\n\
                  cmake --build tree\ncmake --install tree\n";
    project.write(SCRIPT, script);
    project
}

/// A library that needs zlib, with neither Python nor CUDA.
pub(super) fn with_zlib() -> Project {
    let project = tiny();
    let cuda = "    - cuda-version ==${{ cuda_compiler_version }}\n";
    project.replace(RECIPE, &format!("{cuda}{PYTHON}{PYTORCH}"), "    - zlib\n");
    project.replace(RECIPE, "    - ${{ compiler('cuda') }}\n", "");
    project.write("src/z.cpp", "#include <zlib.h>\nint main() { return !zlibVersion(); }\n");
    project.write(
        SCRIPT,
        "mkdir -p $PREFIX/bin\n$CXX $CXXFLAGS z.cpp $LDFLAGS -lz -o $PREFIX/bin/z\n",
    );
    project
}

pub(super) fn append(project: &Project, file: &str, text: &str) {
    project.write(file, &(project.read(file) + text));
}

pub(super) fn check(project: &Project) -> Run {
    project.run("feedstock . --out ../out")
}

pub(super) fn tests(run: &Run) -> Vec<(&str, u64)> {
    let tests = run.cells()[0]["tests"].as_array().unwrap().iter();
    tests
        .map(|test| (test["status"].as_str().unwrap(), test["launches"].as_u64().unwrap()))
        .collect()
}

/// It has `build_number` in its build string, no pin of PyTorch, nvcc in `host`, and a step that
/// reads what pip installed.
#[test]
fn a_pytorch_extension_is_built_whole_with_the_newest_pytorch_for_its_cuda() {
    let project = tiny();
    project.replace(
        RECIPE,
        "number: 0",
        "number: 0\n  string: cuda_h${{ hash }}_${{ build_number }}",
    );
    project.replace(".ci_support/linux_64_.yaml", "pytorch: ['2.10']\n", "");
    project.replace(SCRIPT, "export ", "export CUDA_HOME=$PREFIX ");
    append(&project, SCRIPT, "ls $SP_DIR/tiny_ext*.so\n");
    let imports = "tests:\n  - python:\n      imports: [torch, tiny_ext]\n";
    append(&project, RECIPE, &format!("    - ${{{{ compiler('cuda') }}}}\n{imports}"));
    let run = check(&project).exits(0).outcomes(&["pass"]);
    assert_eq!(run.cells()[0]["torch"], json!("2.10.0"));
    assert_eq!(tests(&run), [("pass", 0); 3]);
}

#[test]
fn a_host_that_cannot_be_solved_fails() {
    let project = tiny();
    append(&project, RECIPE, "    - numpy <1.20\n");
    check(&project).exits(1).outcomes(&["fail:setup"]).says("`host` has no solution").says("numpy");
}

#[test]
fn a_command_test_runs_its_kernels_on_the_emulated_gpu() {
    let project = with_cmake();
    append(&project, RECIPE, "tests:\n  - script: [check-tiny]\n  - script: ['check-tiny || :']\n");
    let run = check(&project).exits(0).outcomes(&["pass"]);
    assert_eq!(tests(&run), [("pass", 1); 2]);
    let comment = project.read("../out/report.md");
    assert!(comment.contains("`script 1` passes only with a GPU"), "{comment}");
    assert!(!comment.contains("`script 2` passes only"), "{comment}");
    project.replace("src/twice.cu", "<<<1, 1>>>", "<<<1, 2>>>");
    check(&project).exits(1).outcomes(&["fail:test"]).says("twice.cu:1");
}

#[test]
fn the_variants_keys_are_in_environ_and_the_sources_own_architectures_stand() {
    let project = tiny();
    project.shell("rm recipe/recipe.yaml");
    project.write(
        "recipe/meta.yaml",
        "{% set major = environ.get('cuda_compiler_version', '11.8').split('.')[0]|int %}\n\
         package: {name: tiny, version: '1.{{ major }}'}\n\
         source: {path: ../src}\n\
         requirements:\n  build:\n    - {{ compiler('cxx') }}\n    - {{ compiler('cuda') }}\n    \
         - {{ stdlib('c') }}\n  host:\n\
         {% if major >= 12 %}\n    - libcurand-dev\n{% endif %}\n",
    );
    project.write("src/k.cu", "#include <curand.h>\n__global__ void k() {}\n");
    let flags = "-I$PREFIX/targets/x86_64-linux/include -shared -Xcompiler -fPIC";
    let own = "-gencode arch=compute_80,code=sm_80";
    project.write(SCRIPT, &format!("nvcc {flags} {own} k.cu -o $PREFIX/lib/libk.so\n"));
    project.run("feedstock . --arch sm_90 --out ../out").exits(0).says("has no code for sm_90");
}

#[test]
fn what_turns_ci_red_after_the_script_fails() {
    let project = with_zlib();
    append(
        &project,
        RECIPE,
        "about:\n  license_file: LICENSE\ntests:\n  - script: [z, z-renamed]\n",
    );
    let run = check(&project).exits(1).outcomes(&["fail:setup"]);
    run.says("the licence file LICENSE is neither").says("--> recipe/recipe.yaml:");
    project.write("src/LICENSE", "MIT\n");
    check(&project).exits(1).outcomes(&["fail:test"]).says("z-renamed: command not found");

    // zlib's run export is all that brings its library to the test.
    project.replace(RECIPE, ", z-renamed", "");
    project.replace(RECIPE, "number: 0", STRICT);
    check(&project).exits(0).outcomes(&["pass"]);
    project.replace(RECIPE, "  host:", "  ignore_run_exports:\n    from_package: [zlib]\n  host:");
    let allowed = "error, missing_dso_allowlist: ['**/torch/lib/*']}";
    project.replace(RECIPE, "error}", allowed);
    check(&project).outcomes(&["fail:link"]).says("bin/z needs libz.so.1, of libzlib");
    project.replace(RECIPE, "**/torch/lib/*", "lib/*");
    project.replace(RECIPE, "script: [z]", "script: ['true']");
    check(&project).outcomes(&["pass"]);
}

#[test]
fn a_package_holds_what_rattler_builds_would() {
    let project = with_zlib();
    project.replace(RECIPE, "    - zlib\n", "    - zlib\n    - python\n");
    let build = "number: 0\n  python: {entry_points: ['tool = platform:node']}\n  \
                 script: {file: build.sh, env: {ONLY_BUILD: '1'}}";
    project.replace(RECIPE, "number: 0", build);
    append(&project, SCRIPT, "touch $PREFIX/lib/libz.la $PREFIX/lib/extra.txt\n");
    let tests_of = "  run: [python]\ntests:\n\
        - script: ['test -x $PREFIX/bin/tool', 'test -z \"$ONLY_BUILD\"', 'test ! -e $RECIPE_DIR/build.sh']\n\
        - package_contents: {files: [lib/libz.la]}\n\
        - package_contents: {bin: [z, tool], strict: true}\n";
    append(&project, RECIPE, tests_of);
    let run = check(&project).outcomes(&["fail:test"]).says("no glob names lib/extra.txt");
    assert_eq!(tests(&run), [("fail", 0), ("fail", 0), ("pass", 0)]);

    project.write("src/z.cpp", "int main() {}\n");
    project.replace(RECIPE, "number: 0", &STRICT.replace("overlinking", "overdepending"));
    check(&project).outcomes(&["fail:link"]).says("no binary links libzlib");
}

#[test]
fn run_paths_and_included_files_are_the_recipes_and_no_failure_is_excused() {
    let project = with_zlib();
    let build = "number: 0\n  always_include_files: [include/zlib.h]\n  \
                 dynamic_linking: {rpaths: [lib/, lib/own/]}";
    project.replace(RECIPE, "number: 0", build);
    project.write("src/one.cpp", "int one() { return 1; }\n");
    project.write("src/two.cpp", "int one();\nint main() { return one() != 1; }\n");
    let script = [
        "test \"$CMAKE_GENERATOR\" = 'Unix Makefiles'",
        "mkdir -p $PREFIX/bin $PREFIX/lib/own",
        "$CXX -shared -fPIC one.cpp -o $PREFIX/lib/own/libone.so",
        "$CXX two.cpp $LDFLAGS -L$PREFIX/lib/own -lone -o $PREFIX/bin/two",
    ];
    project.write(SCRIPT, &script.join("\n"));
    let no_gpu = r#"printf '  File "t.py", line 1, in f\nRuntimeError: not compiled with CUDA\n'"#;
    project.write("recipe/gpu.sh", &format!("{no_gpu}\nfalse\n"));
    let tests_of = "tests:\n\
        - script: [two]\n\
        - package_contents: {include: [zlib.h]}\n\
        - script: {file: gpu.sh}\n\
        - script: ['echo Failed to connect to the MPS daemon', 'false']\n";
    append(&project, RECIPE, tests_of);
    let run = check(&project).outcomes(&["fail:test"]);
    assert_eq!(tests(&run), [("pass", 0), ("pass", 0), ("fail", 0), ("fail", 0)]);
}

/// Each has what its script and its recipe end in, and what is said of it.
const NOT_FOUND: [(&str, &str, &str); 5] = [
    (
        "",
        "[{script: ['$CXX --version', 'ls $PREFIX/include/zlib.h'], requirements: {build: [zlib, \"${{ compiler('cxx') }}\"]}}]",
        "zlib.h': No such file",
    ),
    ("ln -s $PWD/z.cpp $PREFIX/z.cpp", "[{script: ['cat $PREFIX/z.cpp']}]", "z.cpp: No such file"),
    (
        "echo $(command -v $CXX) --version >$PREFIX/bin/jit.sh",
        "[{script: ['bash $PREFIX/bin/jit.sh']}]",
        "c++: No such file",
    ),
    (
        "",
        "[{script: ['touch $PREFIX/mark']}, {script: ['cat $PREFIX/mark']}]",
        "mark: No such file",
    ),
    (
        "mkdir own; $CXX $CXXFLAGS -shared z.cpp -o own/libown.so\n\
         $CXX $CXXFLAGS z.cpp $LDFLAGS -Lown -Wl,--no-as-needed -lown -lz -o generate; ./generate",
        "[{script: [z]}]",
        "libown.so: cannot open shared object file",
    ),
];

pub(super) fn ending_in(script: &str, tests: &str) -> Project {
    let project = with_zlib();
    append(&project, SCRIPT, script);
    append(&project, RECIPE, &format!("tests: {tests}\n"));
    project
}

#[test]
fn nothing_is_found_that_ci_would_not_find() {
    for (script, tests, said) in NOT_FOUND {
        check(&ending_in(script, tests)).exits(1).says(said);
    }
}

#[test]
fn a_failure_in_the_sandbox_is_not_put_down_to_the_compilers_activation() {
    for (script, tests) in [("false", "[]"), ("", "[{script: ['false']}]")] {
        ending_in(script, tests).run("feedstock . --sandbox --out ../out").exits(1);
    }
}

#[test]
fn a_cuda_library_that_cmake_misses_is_the_recipes_fault() {
    let project = with_cmake();
    let link = "find_package(CUDAToolkit)\ntarget_link_libraries(tiny CUDA::curand)\n";
    append(&project, "src/CMakeLists.txt", link);
    check(&project).exits(1).says("CUDA::curand").says("no requirement supplies that");
}

#[test]
fn a_test_may_have_another_compiler_than_the_build() {
    let script = "['$CXX -dumpversion | grep ^13', 'echo \"int main() {}\" >t.cpp', '$CXX -c t.cpp', '$CXX t.o']";
    let test =
        |list| format!("{{script: {script}, requirements: {{{list}: [gxx_linux-64 13.*]}}}}");
    let project = ending_in("", &format!("[{}, {}]", test("build"), test("run")));
    assert_eq!(tests(&check(&project).exits(0)), [("pass", 0); 2]);
}

#[test]
fn a_test_that_passes_only_with_a_driver_is_pointed_out() {
    let project = with_cmake();
    project.replace(RECIPE, "  host:\n", "  host:\n    - cuda-driver-dev\n");
    let source =
        "#include <cuda.h>\nint main(int count, char**) { return count > 1 && cuInit(0); }\n";
    project.write("src/d.cpp", source);
    let link = "$CXX $CXXFLAGS d.cpp $LDFLAGS -lcuda -o $PREFIX/bin/d";
    project.write(SCRIPT, &format!("mkdir -p $PREFIX/bin\n{link}\n"));
    append(&project, RECIPE, "tests: [{script: [d]}, {script: ['test -x $PREFIX/bin/d']}]\n");
    check(&project).exits(0);
    let comment = project.read("../out/report.md");
    assert!(comment.contains("`script 1` passes only with a GPU"), "{comment}");
    assert!(!comment.contains("`script 2` passes only"), "{comment}");
}

#[test]
fn conda_builds_rules_for_licences_and_versions_hold() {
    let project = with_zlib();
    project.shell("rm recipe/recipe.yaml; mkdir src/licences; touch src/licences/MIT");
    let with = |version: &str, licence: &str| {
        let recipe = format!(
            "package: {{name: z, version: '{version}'}}\nsource: {{path: ../src}}\n\
             about: {{license_file: '{licence}'}}\nrequirements:\n  host:\n    - zlib\n  \
             build:\n    - {{{{ compiler('cxx') }}}}\n    - {{{{ stdlib('c') }}}}\n"
        );
        project.write("recipe/meta.yaml", &recipe);
        check(&project)
    };
    with("1.0-rc1", "licences/").exits(2).says("the version `1.0-rc1`");
    with("1.0", "licences/*").exits(1).says("is a glob");
    with("1.0", "licences").exits(1).says("is a folder");
    with("1.0", "licences/").exits(0);
}

/// Python 3.10 is also the last whose pathlib keeps the functions of `os` in a class.
#[test]
fn an_abi3_package_is_built_on_an_old_python_and_tested_on_a_later_one() {
    let project = Project::copy_of("tests/feedstocks/fill");
    project.replace(RECIPE, "number: 0", "number: 0\n  python: {version_independent: true}");
    append(&project, SCRIPT, "mv $SP_DIR/fill.*.so $SP_DIR/fill.abi3.so\n");
    let imports = "{imports: [fill], pip_check: false, python_version: ['3.10.*', '3.12.*']}";
    append(&project, RECIPE, &format!("tests:\n  - python: {imports}\n"));
    let run = project.run("feedstock . --cuda none --python 3.10 --out ../out").exits(0);
    assert_eq!(tests(&run), [("pass", 0); 2]);
}

#[test]
fn an_output_is_built_against_its_siblings() {
    let project = with_zlib();
    let compilers = "build: [\"${{ compiler('cxx') }}\", \"${{ stdlib('c') }}\"]";
    let recipe = format!(
        "recipe: {{name: pair, version: '1'}}\nsource: {{path: ../src}}\noutputs:\n\
         - package: {{name: libone}}\n  \
           build: {{script: '$CXX -shared -fPIC one.cpp -o $PREFIX/lib/libone.so'}}\n  \
           requirements:\n    {compilers}\n    run_exports: [libone]\n\
         - package: {{name: two}}\n  \
           build: {{script: 'mkdir -p $PREFIX/bin; $CXX two.cpp $LDFLAGS -lone -o $PREFIX/bin/two'}}\n  \
           requirements:\n    {compilers}\n    host: [\"${{{{ pin_subpackage('libone') }}}}\"]\n  \
           tests: [script: [two]]\n"
    );
    project.write(RECIPE, &recipe);
    project.write("src/one.cpp", "int one() { return 1; }\n");
    project.write("src/two.cpp", "int one();\nint main() { return one() != 1; }\n");
    let check = || project.run("feedstock . --output two --out ../out");
    assert_eq!(tests(&check().exits(0)), [("pass", 0)]);
    project.replace(RECIPE, "    run_exports: [libone]\n", "");
    check().exits(1).outcomes(&["fail:test"]).says("libone.so");
}

/// Needs `rattler-build` on the PATH.
#[test]
#[ignore = "it takes minutes"]
fn rattler_build_gives_the_same_verdicts() {
    let endings = [
        "",
        "about:\n  license_file: LICENSE\n",
        "tests:\n  - script: [z]\n",
        "tests:\n  - script: [z-renamed]\n",
        "tests:\n  - package_contents: {bin: [z]}\n",
        "tests:\n  - package_contents: {bin: [y]}\n",
        "    - numpy <1.20\n    - python\n",
        "  run: [no-such-package]\n",
        "  run: [no-such-package]\ntests:\n  - script: [z]\n",
        "  ignore_run_exports:\n    from_package: [zlib]\n",
    ];
    let with_ending = |ending| {
        let project = with_zlib();
        append(&project, RECIPE, ending);
        project
    };
    let not_found = NOT_FOUND.map(|(script, tests, _)| ending_in(script, tests));
    let plain = endings.into_iter().map(with_ending).chain(not_found).chain([with_cmake()]);
    let strict = plain.inspect(|project| project.replace(RECIPE, "number: 0", STRICT));
    for project in strict.chain(relocation::recipes().into_iter().map(|(project, _)| project)) {
        let mut real = Command::new("rattler-build");
        real.args("build -r recipe -m .ci_support/linux_64_.yaml -c conda-forge".split(' '));
        real.arg("--output-dir").arg(project.top.path().join("real"));
        let real = real.current_dir(&project.root).env("CONDA_OVERRIDE_CUDA", "12.9").output();
        let passes = real.unwrap().status.success();
        println!("{}rattler-build passes: {passes}", project.read(RECIPE));
        check(&project).exits(if passes { 0 } else { 1 });
    }
}
