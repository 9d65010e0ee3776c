//! What CMake, Meson and pkg-config are told, whoever runs them, so that they find the cell's own
//! compilers and libraries and none of this machine's.

use std::path::PathBuf;

use anyhow::Result;
use kernel_matrix_cells::{Arch, Axis};

use super::Workspace;
use crate::{
    sys::files::{self, text},
    toolchain::Environment,
};

const TOOLCHAIN_FILE: &str = include_str!("toolchain.cmake");
const CPU_TORCH: &str = include_str!("cpu_torch.cmake");

pub(super) fn variables(workspace: &Workspace<'_>, given: &Environment) -> Environment {
    let toolchain = workspace.toolchain;
    let mut prefixes = Vec::from_iter(given.get("CMAKE_PREFIX_PATH").cloned());
    // In a user's environment, all of these are the one folder that scikit-build-core names.
    prefixes.extend(toolchain.site_packages().iter().map(|folder| text(folder)));
    let mut variables = vec![
        ("CMAKE_TOOLCHAIN_FILE", text(&toolchain_file(workspace))),
        // CMake is no axis, so what its fourth release has dropped is no fault of a subject's.
        ("CMAKE_POLICY_VERSION_MINIMUM", "3.5".to_owned()),
        ("PKG_CONFIG_LIBDIR", text(&toolchain.sysroot().join("usr/lib64/pkgconfig"))),
        ("VIRTUAL_ENV", text(&workspace.venv())),
    ];
    match (workspace.toolkit(), toolchain.gpu.as_ref().map(|gpu| gpu.axis)) {
        (Some(toolkit), Some(Axis::Cuda)) => {
            variables.push(("CUDACXX", text(&toolkit.join("bin/nvcc"))));
            variables.push(("CUDA_PATH", text(&toolkit)));
            let names = Vec::from_iter(workspace.cell.arch.iter().map(cmake_name));
            variables.push(("CUDAARCHS", names.join(";")));
        }
        (toolkit, _) => prefixes.extend(toolkit.map(|folder| text(&folder))),
    }
    variables.push(("CMAKE_PREFIX_PATH", prefixes.join(":")));
    variables.retain(|(_, value)| !value.is_empty());
    variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

/// As users write it, which asks for both code and PTX.
fn cmake_name(arch: &Arch) -> String {
    arch.to_string().replace("sm_", "").replace("+PTX", "")
}

fn toolchain_file(workspace: &Workspace<'_>) -> PathBuf {
    workspace.folder.join("cmake/toolchain.cmake")
}

/// Writes the files that the variables name.
pub(crate) fn write_settings(workspace: &Workspace<'_>) -> Result<()> {
    let toolchain = workspace.toolchain;
    let has_cuda = toolchain.gpu.as_ref().is_some_and(|gpu| gpu.axis == Axis::Cuda);
    let mut settings =
        vec![("SYSROOT", text(&toolchain.sysroot())), ("HAS_CUDA", has_cuda.to_string())];
    let file = toolchain_file(workspace);
    if let (Some(torch), None) = (&toolchain.torch, &toolchain.gpu)
        && torch.is_store_wheel
    {
        settings.push(("CPU_TORCH", text(&torch.root)));
        files::create(&file.with_file_name("Caffe2Config.cmake"), CPU_TORCH)?;
    }
    let lines =
        settings.iter().map(|(name, value)| format!("set(KERNEL_MATRIX_{name} [==[{value}]==])\n"));
    files::create(&file, String::from_iter(lines) + TOOLCHAIN_FILE)
}
