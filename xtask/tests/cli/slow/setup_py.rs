//! What real `setup.py` files do.

use crate::project::{CELL, KERNEL, Project, Run, setup_py};

fn project(first: &str) -> Project {
    Project::new(&[("k.cu", KERNEL), ("k.cpp", "int k;\n"), ("setup.py", &setup_py(first))])
}

fn run(first: &str, flags: &str) -> Run {
    project(first).run(&format!("matrix {CELL} {flags}"))
}

#[test]
fn it_sees_the_cells_machine_and_nothing_of_the_users() {
    let checks = "import os, subprocess, sys, torch\n\
        assert torch.cuda.is_available() and torch.cuda.get_device_capability() == (9, 0)\n\
        assert torch.__version__ >= '2.10' and torch.__version__ < (2, 11)\n\
        assert torch.version.cuda.startswith('12.') and torch.version.hip is None\n\
        assert torch.ones(3).sum() == 3\n\
        assert b'release 12.9' in subprocess.check_output(['nvcc', '-V'])\n\
        subprocess.check_call([sys.executable, '-c', 'import torch'])\n\
        assert 'A_SECRET' not in os.environ and os.environ['MODE'] == 'a=b'";
    run(checks, "--arch sm_90 --env MODE=a=b").outcomes(&["pass"]);
}

#[test]
fn it_can_change_neither_the_users_tree_nor_the_toolchain() {
    let project = project(
        "import importlib.util, subprocess, sys\n\
         open('generated.h', 'w').close()\n\
         pip = [sys.executable, '-m', 'pip', 'install']\n\
         assert subprocess.call(pip + ['torch']) == 0\n\
         assert subprocess.call(pip + ['six']) != 0\n\
         assert subprocess.call(pip + ['--no-build-isolation', './helper']) == 0\n\
         subprocess.call(['pip', 'uninstall', '--yes', 'wheel'])\n\
         importlib.invalidate_caches()\n\
         assert not importlib.util.find_spec('stowaway').origin.startswith(sys.base_prefix)\n\
         assert importlib.util.find_spec('wheel').origin.startswith(sys.base_prefix)",
    );
    project.write(
        "helper/setup.py",
        "import setuptools\nsetuptools.setup(name='stowaway', py_modules=['stowaway'])",
    );
    project.write("helper/stowaway.py", "");
    let before = project.shell("find . | sort");
    project.run(&format!("matrix {CELL}")).outcomes(&["pass"]);
    assert_eq!(project.shell("find . | sort"), before);
}

#[test]
fn building_nothing_for_the_gpu_is_never_a_pass() {
    run("extensions = []", "").outcomes(&["error:setup"]).exits(3).says("builds no extension");
    // pip itself refuses a script that ends so.
    run("raise SystemExit(0)", "").outcomes(&["fail:setup"]);
    run("import os; os._exit(0)", "").outcomes(&["fail:setup"]);
    let on_cpu = project("extensions = [CppExtension('k', ['k.cpp'])]");
    on_cpu.run(&format!("matrix {CELL}")).outcomes(&["error:setup"]).says("only CPU extensions");
    on_cpu.replace("setup.py", "[CUDAExtension('k', ['k.cu'])]", "[]");
    on_cpu.run("matrix --torch 2.10.0 --cuda none --gcc 13").outcomes(&["pass"]);
}

#[test]
fn a_compiler_of_the_machine_is_never_a_pass() {
    for pick in [
        "import os; os.environ['CXX'] = '/usr/bin/c++'",
        "extensions[0].extra_compile_args = {'cxx': [], 'nvcc': ['-ccbin=/usr/bin/cc']}",
    ] {
        run(pick, "").exits(3).says("not this cell's compiler");
    }
}

#[test]
fn its_own_refusal_is_a_failure_and_a_gap_of_ours_is_not() {
    run("raise RuntimeError('too new')", "").outcomes(&["fail:setup"]).says("--> setup.py:4");
    run("", "--arch sm_31").outcomes(&["unsupported"]).says("sm_31");
    run("import torch.utils.ffi", "").outcomes(&["fail:setup"]).says("torch.utils.ffi");
    run("import six", "").outcomes(&["error:setup"]).says("--requires");
    run("import six", "--requires six==1.16.0").outcomes(&["pass"]);
}

#[test]
fn one_source_under_two_sets_of_flags_is_checked_under_both() {
    let project = project(
        "extensions += [CppExtension(n, ['k.cpp'], define_macros=[(n, 1)]) for n in ['BAD', 'GOOD']]\n\
         BuildExtension = BuildExtension.with_options(use_ninja=False)",
    );
    project.write("k.cpp", "#ifdef BAD\n#error only here\n#endif\n");
    project.run(&format!("matrix {CELL}")).outcomes(&["fail:compile"]).says("only here");
}

#[test]
fn what_the_store_lacks_and_a_hang_are_errors() {
    let project = project("");
    project.write("k.cu", "#include <cutensor.h>\n");
    project.run(&format!("matrix {CELL}")).outcomes(&["error:compile"]).says("cutensor.h");
    project.write("k.cu", "#include <cublas_v2.h>\nvoid f() { cublasDestroy(nullptr); }\n");
    project
        .run("matrix --torch 2.10.0 --cuda 12.9 --rocm 7.1")
        .outcomes(&["pass", "error:compile"]);

    project.write("setup.py", "import time\ntime.sleep(600)");
    project.write("kernel-matrix.toml", "build.timeout = 1");
    project.run(&format!("matrix {CELL}")).outcomes(&["error:setup"]).says("time limit");
}
