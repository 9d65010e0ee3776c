//! A build system that stops because it looks for a toolkit that is not the cell's.

use kernel_matrix_cells::Axis;
use lazy_regex::{regex_captures, regex_is_match};

use crate::cell::Workspace;

/// What to do about such a stop, which is no fault of the subject.
pub(super) fn advice(workspace: &Workspace<'_>, message: &str, output: &str) -> Option<String> {
    let toolchain = workspace.toolchain;
    let is_systems = regex_is_match!(r"^(CMake Error|ERROR:)", message);
    let fixed = regex_captures!(
        r"(/(?:usr|opt)/\S*/(?:nvcc|hipcc|clang\+*|gcc|g\+\+)[\d.-]*)(?:: (?:not found|No such file)|\s+is not a full path)",
        output
    );
    if let Some((_, path)) = fixed {
        return Some(format!(
            "it names {path}, and a cell's compilers are on PATH; give their names with the \
             build's own variable, as in `make NVCC=nvcc`"
        ));
    }
    if is_systems
        && toolchain.is_assembled_rocm()
        && regex_is_match!(r"(?i)(\b|_)(hip|roc)\w*|Caffe2 version uses CUDA", message)
    {
        let advice = "the store's ROCm and its PyTorch have no files for CMake; name full \
                      installations by path to check this";
        return Some(advice.to_owned());
    }
    let wants_cuda = regex_is_match!(
        r"(?i)Failed to find nvcc|No CMAKE_CUDA_COMPILER|Could not find .?(nvcc|CUDA)|Specify CUDA_TOOLKIT_ROOT_DIR|uses CUDA but|nvcc\S* (command )?(not found|No such file)|Unknown compiler.*nvcc|suitable CUDA compiler",
        message
    );
    let has_cuda = toolchain.gpu.as_ref().is_some_and(|gpu| gpu.axis == Axis::Cuda);
    if wants_cuda && !has_cuda {
        return Some("it needs CUDA, so name a release with --cuda".to_owned());
    }
    None
}
