//! A build's own exit code is the verdict, and its commands say where it stopped.

use serde_json::json;

use crate::project::{PLAIN_CELL, Project, Run};

const HOST: &str = "matrix --torch none --cuda none --gcc 13";
/// Gives `setup.py` a function that tries to compile some text, and shows what the compiler says.
const PROBE: &str = "import os, subprocess, tempfile\n\
    def compiles(text):\n    \
        with tempfile.NamedTemporaryFile('w', suffix='.c') as file:\n        \
            file.write(text); file.flush()\n        \
            return not subprocess.call(['cc', '-c', file.name, '-o', os.devnull])\n";

fn project(first: &str, extension: &str) -> Project {
    let setup = format!(
        "from setuptools import Extension, setup\n{first}\n\
         setup(name='k', packages=[], ext_modules=[Extension('k', {extension})])\n"
    );
    Project::new(&[("setup.py", &setup), ("a.c", "int a;\n"), ("src/b.c", "int b;\n")])
}

fn errors(run: &Run) -> Vec<&str> {
    let all = run.cells()[0]["diagnostics"].as_array().unwrap().iter();
    all.filter(|d| d["severity"] == "error").map(|d| d["file"].as_str().unwrap()).collect()
}

#[test]
fn a_probe_gets_the_true_answer_and_is_never_the_cause() {
    let asks = format!("{PROBE}assert compiles('int a;') and not compiles('broken')");
    let project = project(&asks, "['a.c']");
    project.run(HOST).outcomes(&["pass"]);
    project.write("a.c", "broken\n");
    assert_eq!(errors(&project.run(HOST).outcomes(&["fail:compile"])), ["a.c"]);
    project.replace("setup.py", "not compiles", "compiles");
    assert_eq!(errors(&project.run(HOST).outcomes(&["fail:setup"])), ["setup.py"]);
}

#[test]
fn a_shim_keeps_a_compilers_streams_and_writes_its_dependencies() {
    let asks = "import subprocess as s\n\
        assert s.check_output(['cc', '-E', '-P', '-'], input=b'__GNUC__').strip() == b'13'\n\
        assert b'.globl' in s.check_output(['cc', '-S', 'a.c', '-o', '-'])\n\
        failed = s.run(['cc', '-c', 'absent.c'], capture_output=True)\n\
        assert failed.returncode == 1 and not failed.stdout and b'absent.c' in failed.stderr\n\
        for name in 'one', 'two':\n    \
            s.check_call(['cc', '-MMD', '-c', 'a.c', '-o', name + '.o'])\n    \
            rule = open(name + '.d').read()\n    \
            assert rule.startswith(name + '.o:') and 'a.h' in rule, rule";
    let project = project(asks, "['src/b.c']");
    project.write("a.h", "int a;\n");
    project.write("a.c", "#include \"a.h\"\n");
    project.run(HOST).outcomes(&["pass"]);
}

#[test]
fn a_failure_that_the_build_goes_on_from_is_no_full_pass() {
    let project = project("", "['a.c']), Extension('extra', ['src/b.c'], optional=True");
    project.write("src/b.c", "broken\n");
    let run = project.run(HOST).outcomes(&["pass"]).says("src/b.c failed, and the build went on");
    assert_eq!(run.cells()[0]["stages"]["setup"], "partial");
}

#[test]
fn a_build_that_falls_back_to_the_cpu_is_never_a_pass() {
    let first = "import subprocess\n\
        subprocess.call(['nvcc', '-c', 'good.cu']); subprocess.call(['nvcc', '-c', 'bad.cu'])";
    let project = project(first, "['a.c']");
    project.write("good.cu", "__global__ void k() {}\n");
    project.write("bad.cu", "broken\n");
    let run = project.run(&format!("matrix --torch none {PLAIN_CELL}"));
    run.outcomes(&["error:setup"]).says("only CPU extensions");
}

#[test]
fn a_compiler_of_the_machine_gives_neither_a_pass_nor_a_failure() {
    let project = project("import os; os.environ['CC'] = '/usr/bin/cc'", "['a.c']");
    project.run(HOST).exits(3).says("not this cell's compiler");
    project.write("a.c", "broken\n");
    project.run(HOST).outcomes(&["error:setup"]).says("not this cell's compiler");
}

#[test]
fn until_setup_lists_the_sources_and_only_compiles_some() {
    let project = project("", "['a.c', 'src/b.c']");
    project.write("a.c", "broken\n");
    let run = project.run(&format!("{HOST} --until setup")).exits(0).works(0, 0);
    assert_eq!(
        run.says("a.c, src/b.c").says("1 of 1 cell built only in part").cells()[0]["stages"],
        json!({"setup": "partial"})
    );
    for pattern in ["src", "b.c", "src/*.c"] {
        let run = project.run(&format!("{HOST} --only {pattern}")).exits(0).says("1 of 2 sources");
        assert_eq!(run.cells()[0]["stages"], json!({"setup": "partial", "compile": "partial"}));
    }
    assert!(!project.read("../out/support.md").contains("| ✅"));
    project.run(&format!("{HOST} --only a.*")).outcomes(&["fail:compile"]);
    project.run(&format!("{HOST} --only c.c")).outcomes(&["error:setup"]).says("a.c, src/b.c");
    project.run("fix --only a.c").exits(2);
}

#[test]
fn cudnn_and_nccl_come_when_a_build_asks_for_them() {
    let target = "[[target]]\nname = 't'\nsources = ['k.cu']\nlibraries = ['cudnn', 'nccl']\n";
    let source = "#include <cudnn.h>\n#include <nccl.h>\n\
        int f(int* version) { return cudnnGetVersion() + ncclGetVersion(version); }\n";
    let project = Project::new(&[("kernel-matrix.toml", target), ("k.cu", source)]);
    project.run(&format!("matrix {PLAIN_CELL}")).outcomes(&["pass"]);
}
