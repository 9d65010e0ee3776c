//! A fault ruins the CUDA context of its whole process, so this test has one to itself.

mod common;

use common::{Subject, assert_all};
use kernel_matrix_cells::results::{
    CaseStatus::{Fail, NotRun},
    Executor::Cuda,
};

#[test]
#[ignore = "needs an NVIDIA GPU and nvcc"]
fn a_misaligned_store_fails_its_case_and_stops_the_rest() {
    let subject = Subject::new();
    let misaligned = "reinterpret_cast<T*>(static_cast<char*>(args.output) + 1) + i";
    subject.edit("deform_attn/general.h", "static_cast<T*>(args.output) + i", misaligned);
    let results = subject.run(Cuda, &subject.cuda_library(&["deform_attn"], "-arch=native"));
    assert_all(&results[..1], Fail, "the device faulted: misaligned address");
    assert_all(&results[1..], NotRun, "the device faulted in deform_attn odd-sizes/forward/f32");
}
