//! CMake, Meson, make and `build.toml`, found with no configuration.

use crate::project::{KERNEL, PLAIN_CELL, Project};

#[test]
fn cmake_finds_the_cells_card_and_nothing_of_the_machine() {
    let lists = r#"cmake_minimum_required(VERSION 3.24)
project(k LANGUAGES CXX)
option(WITH_CUDA "" OFF)
add_library(host SHARED host.cpp)
set_target_properties(host PROPERTIES BUILD_RPATH /a INSTALL_RPATH /b)
install(TARGETS host)
add_custom_command(TARGET host POST_BUILD COMMAND cmake --install . --prefix installed)
find_library(FROM_MACHINE NAMES z libz.so.1)
if(FROM_MACHINE)
  message(FATAL_ERROR "found ${FROM_MACHINE}")
endif()
if(WITH_CUDA)
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
  if(NOT CMAKE_CUDA_ARCHITECTURES_NATIVE STREQUAL "86-real")
    message(FATAL_ERROR "the card is ${CMAKE_CUDA_ARCHITECTURES_NATIVE}")
  endif()
  add_library(k SHARED k.cu)
  add_custom_target(ptx ALL ${CUDAToolkit_NVCC_EXECUTABLE} -ptx ${CMAKE_SOURCE_DIR}/other.cu)
endif()
"#;
    let project = Project::new(&[
        ("CMakeLists.txt", lists),
        ("pyproject.toml", "[tool.ruff]"),
        ("host.cpp", "int host() { return 1; }\n"),
        ("k.cu", KERNEL),
        ("other.cu", KERNEL),
    ]);
    project.make_new("host.cpp k.cu other.cu");
    let matrix = format!("matrix {PLAIN_CELL} --arch sm_86");
    let flag = "--build-option=-DWITH_CUDA=ON";
    let run = project.run(&format!("{matrix} --until setup")).outcomes(&["error:setup"]).says(flag);
    assert!(!run.stdout.contains("may have more sources"), "{}", run.stdout);
    let run = project.run(&format!("{matrix} {flag}")).outcomes(&["pass"]).works(3, 0);
    assert_eq!(run.cells()[0]["arch"], serde_json::json!(["sm_86"]));
}

#[test]
fn meson_takes_options_and_its_errors_are_placed() {
    let project = Project::new(&[
        ("meson.build", "project('k', 'c')\nshared_library('k', 'k.c')\n"),
        ("k.c", "#ifdef BROKEN\n#error asked for\n#endif\nint k(void) { return 1; }\n"),
    ]);
    let matrix = "matrix --cuda none --gcc 13";
    project.run(matrix).outcomes(&["pass"]);
    let broken = project.run(&format!("{matrix} --build-option=-Dc_args=-DBROKEN"));
    broken.outcomes(&["fail:compile"]).says("k.c:2");
}

#[test]
fn a_makefile_needs_a_command_and_what_that_links_is_loaded() {
    let makefile = "libk.so: k.c\n\t$(CC) -shared -fPIC k.c -o new.so\n\tmv new.so $@\n";
    let project = Project::new(&[("Makefile", makefile), ("k.c", "int k(void) { return 1; }\n")]);
    project.run("matrix").exits(2).says("--build-command make");
    let matrix = "matrix --cuda none --gcc 13 --build-command make";
    project.run(&format!("{matrix} --build-option=-j")).exits(2).says("not for a build command");
    project.run(matrix).outcomes(&["pass"]);
    project.write("k.c", "int absent(void);\nint k(void) { return absent(); }\n");
    // make would take this one for done.
    project.shell("cp /bin/true libk.so");
    project.run(matrix).outcomes(&["fail:import"]).says("absent");
}

#[test]
fn a_hub_kernel_is_built_as_its_file_says() {
    let description = r#"[general]
name = "my-k"
[torch]
src = ["torch-ext/binding.cpp"]
[kernel.on_cpu]
backend = "cpu"
src = ["cpu/k.cpp", "cpu/k.h"]
cxx-flags = ["-DANSWER=1"]
[kernel.on_metal]
backend = "metal"
src = ["absent.cpp"]
"#;
    let binding = "#include \"registration.h\"\n\
                   #if !defined(CPU_KERNEL) || defined(ANSWER)\n#error\n#endif\n\
                   int answer();\nint known = answer();\nREGISTER_EXTENSION(TORCH_EXTENSION_NAME)\n";
    let project = Project::new(&[
        ("build.toml", description),
        ("torch-ext/binding.cpp", binding),
        ("torch-ext/my_k/__init__.py", "from ._ops import ops\n"),
        ("cpu/k.cpp", "int answer() { return ANSWER; }\n"),
    ]);
    let matrix = "matrix --torch 2.10.0 --gcc 12";
    project.run(matrix).outcomes(&["pass"]).says("kernel-builder");
    project.replace("build.toml", "[torch]", "[torch]\nminver = \"2.11\"");
    project.run(matrix).outcomes(&["unsupported"]).says("PyTorch 2.11 or later");
}
