//! Projects without a `setup.py`.

use serde_json::json;

use crate::project::{CELL, KERNEL, PLAIN_CELL, Project};

#[test]
fn init_writes_a_working_target_and_overwrites_nothing() {
    let project = Project::new(&[
        ("src/k.cu", "#include <k.h>\n"),
        ("include/k.h", KERNEL),
        ("src/host.cpp", "int n;"),
    ]);
    project.run("init").exits(0);
    let run = project.run(&format!("matrix {PLAIN_CELL}")).outcomes(&["pass"]);
    assert_eq!(
        [&run.cells()[0]["torch"], &run.cells()[0]["arch"]],
        [&json!(null), &json!(["sm_80"])]
    );

    // Every setting that the file shows in a comment is a valid one.
    let text = project.read("kernel-matrix.toml");
    project.run("init").exits(2).says("exists");
    assert_eq!(project.read("kernel-matrix.toml"), text);
    let is_setting = |line: &&str| {
        let is_for_targets =
            !["compile", "command = \"make", "options"].iter().any(|key| line.starts_with(key));
        line.starts_with(['[', ']']) || line.contains(" = ") && is_for_targets
    };
    let lines = text.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line));
    project.write("kernel-matrix.toml", &lines.collect::<Vec<_>>().join("\n"));
    let scale = "template <typename T> __global__ void scale(const T* x, T* y, int n) {\n\
        const int i = blockIdx.x * blockDim.x + threadIdx.x;\n\
        if (i < n) y[i] = 2 * x[i];\n}\n\
        template __global__ void scale(const float*, float*, int);\n";
    project.write("src/k.cu", scale);
    project.write("test_nothing.py", "def test_sum():\n    assert 1 + 1 == 2\n");
    let matrix = || project.run(&format!("matrix --torch none {PLAIN_CELL}"));
    matrix().exits(3).says("no accepted snapshot");
    project.run("review --accept").exits(0);
    matrix().outcomes(&["pass"]);
}

#[test]
fn plain_hip_is_compiled_for_the_device() {
    let target = "[[target]]\nname = 'k'\nsources = ['*.hip']\ndefines = ['MASK=~0ull', 'HIP_ENABLE_WARP_SYNC_BUILTINS']";
    let source = "#include <hip/hip_runtime.h>\n__global__ void k(int* x) { *x = __shfl_down_sync(MASK, *x, 1); }\n";
    let project = Project::new(&[("kernel-matrix.toml", target), ("k.hip", source)]);
    project.run("matrix --rocm 6.2").outcomes(&["pass"]);
    project.replace("kernel-matrix.toml", "~0ull", "~0u");
    project.run("matrix --rocm 6.2").outcomes(&["fail:compile"]).says("--> k.hip:2");
    project.run(&format!("matrix {PLAIN_CELL}")).outcomes(&["error:setup"]).says("no target");
}

#[test]
fn a_torch_target_gets_the_flags_of_cpp_extension() {
    let source = "#include <c10/util/Exception.h>\nvoid check(bool ok) { TORCH_CHECK(ok); }\nint TORCH_EXTENSION_NAME = OWN;\n";
    let target =
        "[[target]]\nname = 'k'\ntorch = true\nsources = ['k.cu']\nnvcc-flags = ['-DOWN=1']";
    let project = Project::new(&[("kernel-matrix.toml", target), ("k.cu", source)]);
    project.run(&format!("matrix {CELL}")).outcomes(&["pass"]);
    project.replace("kernel-matrix.toml", "k.cu", "src/*.cu");
    project
        .run(&format!("matrix {CELL}"))
        .outcomes(&["error:setup"])
        .says("no file matches `src/*.cu`");
}

#[test]
fn a_compilation_database_is_built_with_the_cells_toolkit() {
    let project = Project::new(&[
        ("host.cpp", "#include <cuda_runtime.h>\nstatic_assert(CUDART_VERSION < 13000);\n"),
        ("k.cu", "#include <generated.h>\n"),
        ("build/gen/generated.h", KERNEL),
        ("build/flags.rsp", "-Igen"),
    ]);
    let old = project.run("toolchains install --cuda 12.9").stdout;
    let (root, old) = (project.root.display(), old.trim());
    let entry = |file: &str, command: String| json!({"directory": format!("{root}/build"), "file": format!("{root}/{file}"), "command": format!("{command} -c {root}/{file} -o out/a.o")});
    let database = json!([
        entry("host.cpp", format!("ccache /opt/bin/c++ -isystem {old}/include")),
        entry(
            "k.cu",
            "/opt/cuda/bin/nvcc -ccbin=/opt/bin/c++ --options-file flags.rsp -arch sm_86".into()
        ),
    ]);
    project.write("build/compile_commands.json", &database.to_string());
    let run = project.run("matrix --cuda 12.9,13.0 --gcc 13").outcomes(&["pass", "fail:compile"]);
    assert_eq!(run.cells()[0]["arch"], json!(["sm_86"]));
    assert_eq!(run.cells()[0]["stages"], json!({"setup": "full", "compile": "full"}));
    run.says("--> host.cpp:2").says("link and import did not run");
}
