//! What a cell's build finds: a real PyTorch, cards, NVIDIA's libraries and its own requirements.

use crate::project::{CELL, KERNEL, PLAIN_CELL, Project, TARGET};

const LOCK: &str = "kernel-matrix.lock";

/// A project with one small C module, whose `setup.py` runs `first`.
fn project(first: &str, configuration: &str) -> Project {
    let setup = format!(
        "{first}\nfrom setuptools import Extension, setup\n\
         setup(name='k', ext_modules=[Extension('k', ['k.c'])])\n"
    );
    let module = "#include <Python.h>\n\
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, \"k\"};\n\
        PyMODINIT_FUNC PyInit_k(void) { return PyModule_Create(&module); }\n";
    Project::new(&[("setup.py", &setup), ("k.c", module), ("kernel-matrix.toml", configuration)])
}

/// Runs `script` as a part of the build, and expects it to print `printed`.
#[track_caller]
fn prints(script: &str, configuration: &str, cell: &str, printed: &str) {
    let project = project(&format!("{script}\nraise SystemExit(f'<{{found}}>')"), configuration);
    project.run(&format!("matrix {cell}")).says(&format!("<{printed}>"));
}

#[test]
fn pytorch_is_the_build_for_the_cells_toolkit_and_sees_its_cards() {
    let script = "import torch, torch.utils.cpp_extension\n\
        cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))\n\
        found = (torch.__version__, torch.version.cuda, torch.version.hip,\n\
                 [f'{c.gcnArchName} {c.major}.{c.minor}' for c in cards], int(torch.ones(3).numpy().sum()))\n\
        found = ' '.join(map(str, found))";
    for (toolkit, printed) in [
        ("--cuda 12.9 --arch sm_75,sm_90", "2.10.0+cu129 12.9 None ['sm_75 7.5', 'sm_90 9.0'] 3"),
        ("--cuda 13.0", "2.10.0+cu130 13.0 None ['sm_80 8.0'] 3"),
        ("--cuda none", "2.10.0+cpu None None [] 3"),
        ("--rocm 7.1 --arch gfx1100", "2.10.0+rocm7.1 None 7.1.25424 ['gfx1100 11.0'] 3"),
    ] {
        prints(script, "", &format!("--torch 2.10.0 --gcc 13 {toolkit}"), printed);
    }
}

#[test]
fn nvidias_libraries_link_and_load_and_refuse_to_work() {
    let script = r#"
import ctypes, os, subprocess, torch
open('probe.cu', 'w').write('''
#include <cublas_v2.h>
#include <cuda.h>
#include <cufft.h>
__global__ void nothing() {}
extern "C" int blas() { cublasHandle_t handle; return cublasCreate(&handle); }
extern "C" int fft() { cufftHandle plan; return cufftCreate(&plan); }
extern "C" int driver() { CUdeviceptr memory; return cuMemAlloc(&memory, 4); }
extern "C" int launch() { nothing<<<1, 1>>>(); return cudaGetLastError(); }
extern "C" int threads() {
  cudaDeviceProp card;
  cudaGetDeviceProperties(&card, 0);
  return card.multiProcessorCount * card.maxThreadsPerMultiProcessor;
}''')
flags = '-shared -Xcompiler -fPIC -cudart shared -lcublas -lcufft -lcuda'
subprocess.check_call(f'nvcc probe.cu -o probe.so {flags}'.split())
probe = ctypes.CDLL('./probe.so', os.RTLD_NOW)
found = [probe.blas(), probe.fft(), probe.driver(), probe.launch(), probe.threads()]"#;
    // The wheel's own major release, the other one, and a toolkit from wheels.
    for cuda in ["12.9", "13.0", "13.4"] {
        let cell = format!("--torch 2.10.0 --cuda {cuda} --gcc 13");
        // Memory works, but a cell without tests keeps no PTX to launch.
        prints(script, "", &cell, &format!("[-1, -1, 0, 801, {}]", 4 * 2048));
    }
}

#[test]
fn requirements_keep_their_pins_and_markers_and_bring_no_second_pytorch() {
    let configuration = r#"[build]
requires = ["setuptools==69.5.1", "pytorch-msssim", "pyflakes==3.2.0", "no-such-project; python_version != '3.11'"]"#;
    let script = "import setuptools, subprocess, pytorch_msssim, torch\n\
        script = subprocess.getoutput('pyflakes --version').split()[0]\n\
        found = f'{setuptools.__version__} {script} {torch.__version__}'";
    prints(script, configuration, &format!("{CELL} --python 3.11"), "69.5.1 3.2.0 2.10.0+cu129");
}

#[test]
fn a_package_is_found_by_the_compiler_and_a_missing_one_is_named() {
    let project = project("", "[build]\npackages = ['zlib']");
    project.replace("k.c", "static", "#include <zlib.h>\nstatic");
    let matrix = "matrix --torch none --cuda none --gcc 13";
    project.run(matrix).outcomes(&["pass"]);
    project.replace("kernel-matrix.toml", "zlib", "zlib 0.0.1");
    project.run(matrix).outcomes(&["error:setup"]).says("conda-forge packages zlib 0.0.1");
}

#[test]
fn what_the_toolkit_or_pytorch_does_not_know_is_unsupported() {
    let project = Project::new(&[("k.cu", KERNEL), ("kernel-matrix.toml", TARGET)]);
    for (cell, reason) in [
        (format!("{PLAIN_CELL} --arch sm_110"), "nvcc 12.9 does not know sm_110"),
        (format!("{CELL} --arch sm_100f"), "PyTorch 2.10 does not know sm_100f"),
        ("--torch 2.16.0 --cuda 13.0 --gcc 10".to_owned(), "PyTorch 2.16 needs gcc 11.3 or later"),
    ] {
        project.run(&format!("matrix {cell}")).outcomes(&["unsupported"]).says(reason);
    }
}

#[test]
fn a_lock_of_format_1_pins_what_it_names_and_forbids_no_new_part() {
    let project = project("import torch, numpy", "");
    let matrix = "matrix --torch 2.10.0 --cuda none --gcc 13";
    project.run(matrix).outcomes(&["pass"]);
    project.shell(&format!("sed -i '/^\"requires-/,/^]/d' {LOCK}"));
    let locked = format!("{matrix} --locked");
    project.run(&locked).outcomes(&["error:setup"]).says(&format!("is not in {LOCK}"));

    project.replace(LOCK, "format = 2", "format = 1");
    let old = project.read(LOCK);
    project.run(&locked).outcomes(&["pass"]);
    assert_eq!(project.read(LOCK), old);
    project.replace(LOCK, "sha256 = \"", "sha256 = \"0");
    project.run(&locked).outcomes(&["error:setup"]).says("sha256 in the lock file");

    project.write(LOCK, &old);
    project.run(matrix).outcomes(&["pass"]);
    let new = project.read(LOCK);
    assert!(new.contains("format = 2") && new.contains("\"requires-of-torch-"), "{new}");
}
