//! The cache of nvcc's passes.

use crate::project::{Project, Run, TARGET};

/// Its names hold the module's id, and it includes Thrust as PyTorch's headers do.
const SOURCE: &str = "#include <thrust/complex.h>
namespace { __global__ void fill(float* out) { int unused; out[0] = 1; } }
static __device__ int calls;
void launch() { fill<<<1, 1>>>(nullptr); }
__global__ void count(thrust::complex<float>) { int steps[] = {STEPS}; for (int step : steps) calls += step; }
";

/// Compiles through the shim for one architecture and then for two, and then with nvcc itself.
const COMPARE: &str = "import os, subprocess, sys
from setuptools import setup
def compile(architectures, **variables):
    flags = [f'-gencode=arch=compute_{n},code=[sm_{n},compute_{n}]' for n in architectures]
    flags += ['-lineinfo', '--resource-usage', '-Xcompiler=-fPIC', '-MD', '-MF', 'k.d']
    run = subprocess.run(['nvcc', '-c', 'k.cu', *flags], env=os.environ | variables, capture_output=True, text=True, check=True)
    printed = [line for line in run.stderr.splitlines() if 'Compile time' not in line]
    subprocess.check_call('objcopy -O binary -j .nv_fatbin k.o k.fatbin', shell=True)
    symbols = subprocess.check_output('nm -g k.o', shell=True)
    assert open('k.d').read().startswith('k.o')
    return run.stdout, printed, symbols, open('k.fatbin', 'rb').read()
if 'bdist_wheel' in sys.argv:
    compile([80])
    ours, nvccs = compile([80, 90]), compile([80, 90], KERNEL_MATRIX_IN_COMPILER='1')
    assert ours[:3] == nvccs[:3], (ours[:3], nvccs[:3])
    assert ours[3] == nvccs[3] != b'', 'the device code differs'
    sys.exit('they are the same')
setup(name='k')
";

/// A project whose source no earlier run has compiled, not even under other comments.
fn project(steps: &str) -> Project {
    let project = Project::new(&[]);
    let source = SOURCE.replace("STEPS", steps);
    project.write("k.cu", &format!("{source}const char* folder = {:?};\n", project.root));
    project
}

/// What the log says of the passes of each compile.
fn passes(project: &Project, run: &Run) -> Vec<String> {
    let log = project.read(&format!("../out/{}", run.cells()[0]["log"].as_str().unwrap()));
    log.lines().filter_map(|line| line.strip_prefix("# passes: ")).map(str::to_owned).collect()
}

#[test]
fn reused_passes_give_what_nvcc_itself_does() {
    for cuda in ["12.9", "13.0"] {
        let project = project("1");
        project.write("setup.py", COMPARE);
        let run = project.run(&format!("matrix --torch none --cuda {cuda} --gcc 13"));
        let run = run.says("they are the same");
        let second = "cudafe++ ran, cicc compute_80 reused, ptxas sm_80 ran, \
                      cicc compute_90 ran, ptxas sm_90 ran";
        assert_eq!(passes(&project, &run)[1], second, "{cuda}");
    }
}

#[test]
fn a_cell_with_one_more_architecture_compiles_what_that_changes() {
    for (steps, first) in [("1", "reused"), ("__CUDA_ARCH_LIST__", "ran")] {
        let project = project(steps);
        project.write("kernel-matrix.toml", TARGET);
        project.run("matrix --cuda 12.9 --gcc 13 --arch sm_80").outcomes(&["pass"]);
        let run = project.run("matrix --cuda 12.9 --gcc 13 --arch sm_80,sm_90").outcomes(&["pass"]);
        let passes = &passes(&project, &run)[0];
        assert!(passes.contains(&format!("cicc compute_80 {first}")), "{passes}");
        assert!(passes.contains("cicc compute_90 ran"), "{passes}");
    }
}
