//! The CUDA executor on a real GPU: `cargo test -p kernel-matrix-numerics -- --ignored`.

mod common;

use common::{KERNELS, Subject, assert_all, named};
use kernel_matrix_cells::results::{
    CaseStatus::{Fail, NotRun, Pass},
    Executor::Cuda,
};
use kernel_matrix_numerics::probe;

#[test]
#[ignore = "needs an NVIDIA GPU and nvcc"]
fn the_device_code_passes_every_case() {
    let subject = Subject::new();
    let results = subject.run(Cuda, &subject.cuda_library(KERNELS, "-arch=native"));
    assert_all(&results, Pass, "");
    let device = Some(probe(Cuda).unwrap());
    assert!(results.iter().all(|result| result.device == device));
}

#[test]
#[ignore = "needs an NVIDIA GPU and nvcc"]
fn lost_updates_fail() {
    let subject = Subject::new();
    subject.edit("common/gpu.h", "{ atomicAdd(to, x); }", "{ *to += x; }");
    let results = subject.run(Cuda, &subject.cuda_library(&["deform_attn"], "-arch=native"));
    assert_all(named(&results, "deform_attn/crowded/backward/f32"), Fail, "grad_value[");
}

#[test]
#[ignore = "needs an NVIDIA GPU newer than sm_75, and nvcc"]
fn a_binary_for_another_architecture_is_not_run() {
    let subject = Subject::new();
    let library = subject.cuda_library(&["deform_attn"], "-gencode=arch=compute_75,code=sm_75");
    assert_all(&subject.run(Cuda, &library), NotRun, "cannot run this binary");
}
