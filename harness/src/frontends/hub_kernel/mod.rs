//! A project that Hugging Face's `build.toml` describes.
//!
//! Its own generator, kernel-builder, is published only as Rust sources. So the sources, flags and
//! architectures of the file go to PyTorch's `cpp_extension`, and the cell says so.

use kernel_matrix_cells::{Arch, BackEnd, Cell, Version};
use lazy_regex::{regex_captures, regex_is_match};
use serde_json::{Value, json};

use super::{Built, Frontend, pip, step};
use crate::{
    cell::{Findings, Outcome, Workspace, python},
    compile::Builder,
    subject::hub_kernel::{self, Binding, HubKernel, Kernel},
    sys::{files, stop::Stop},
};

const SETUP: &str = include_str!("../../../python/hub_kernel.py");
const REGISTRATION: &str = include_str!("registration.h");

impl Frontend for HubKernel {
    fn build(&self, builder: &Builder<'_>) -> Outcome<Built> {
        Outcome::of(|findings| build(self, builder, findings))
    }

    fn has_known_inputs(&self) -> bool {
        true
    }
}

fn build(
    project: &HubKernel,
    builder: &Builder<'_>,
    findings: &mut Findings,
) -> Result<Built, Stop> {
    let workspace = builder.workspace;
    let back_end = BackEnd::from(&workspace.cell.toolkit);
    let binding = project.torch.clone().unwrap_or_default();
    require_versions(project, &binding, workspace)?;
    let mut parts = kernels(project, workspace)?;
    parts.push(part("torch", &binding_as_kernel(&binding), workspace.cell));
    findings.partial(
        "build.toml was built with PyTorch's cpp_extension, and not with the CMake files that \
         kernel-builder generates from it",
    );

    let (package, own) = (project.package(), workspace.project().join("torch-ext"));
    let module = format!("_{package}_{}", hub_kernel::name(back_end));
    let site = python::site_packages(workspace, &workspace.venv());
    if !own.join(&package).is_dir() {
        return Err(Stop::Fail(format!("there is no package torch-ext/{package}")));
    }
    for name in files::files_below(&own.join(&package))? {
        let contents = fs_err::read(own.join(&package).join(&name))?;
        files::create(&site.join(&package).join(name), contents)?;
    }
    let operators = format!(
        "import torch\nfrom . import {module}\nops = torch.ops.{module}\n\
         def add_op_namespace_prefix(op_name):\n    return '{module}::' + op_name\n"
    );
    files::create(&site.join(&package).join("_ops.py"), operators)?;
    files::write_atomically(&own.join("registration.h"), REGISTRATION)?;

    let settings = json!({
        "module": format!("{package}.{module}"), "defines": defines(&binding, back_end), "parts": parts,
    });
    let script = workspace.build_tree().join("hub_kernel.py");
    files::create(&script, SETUP)?;
    let mut setup = workspace.build_command(workspace.python())?;
    setup.arg(script).args(["build_ext", "--force", "--build-lib"]).arg(&site);
    setup.arg("--build-temp").arg(workspace.build_tree());
    setup.env("KERNEL_MATRIX_KERNEL", settings.to_string());
    step::run(builder, "the build of build.toml", &mut setup, findings)?;
    Ok(pip::installed(workspace, &site)?)
}

fn require_versions(
    project: &HubKernel,
    binding: &Binding,
    workspace: &Workspace<'_>,
) -> Result<(), Stop> {
    let back_end = BackEnd::from(&workspace.cell.toolkit);
    let Some(torch) = &workspace.toolchain.torch else {
        return Err(Stop::Error("build.toml needs PyTorch; name one with --torch".to_owned()));
    };
    let stable = binding.stable_abi(back_end).filter(|abi| torch.version < **abi);
    let on_torch =
        binding.bounds.refusal(&torch.version).or(stable.map(|abi| format!("{abi} or later")));
    let on_cuda = cuda(workspace).and_then(|cuda| project.general.cuda.refusal(cuda));
    match (on_torch, on_cuda) {
        (Some(bound), _) => Err(Stop::Unsupported(format!("build.toml asks for PyTorch {bound}"))),
        (_, Some(bound)) => Err(Stop::Unsupported(format!("build.toml asks for CUDA {bound}"))),
        (None, None) => Ok(()),
    }
}

fn cuda<'w>(workspace: &'w Workspace<'_>) -> Option<&'w Version> {
    let is_cuda = BackEnd::from(&workspace.cell.toolkit) == BackEnd::Cuda;
    if is_cuda { Some(&workspace.toolchain.gpu.as_ref()?.version) } else { None }
}

/// The kernels that this cell builds.
fn kernels(project: &HubKernel, workspace: &Workspace<'_>) -> Result<Vec<Value>, Stop> {
    let back_end = BackEnd::from(&workspace.cell.toolkit);
    let mut parts = Vec::new();
    for (name, kernel) in project.kernels.iter().filter(|(_, kernel)| kernel.is_for(back_end)) {
        if cuda(workspace).zip(kernel.cuda_minver.as_ref()).is_some_and(|(cuda, min)| cuda < min) {
            continue;
        }
        let packages = &workspace.subject.config.build.packages;
        if let Some((_, major, minor)) =
            kernel.depends.iter().find_map(|name| regex_captures!(r"^cutlass_(\d+)_(\d+)$", name))
            && !packages.iter().any(|package| package.starts_with("cutlass"))
        {
            return Err(Stop::Error(format!(
                "the kernel {name} needs CUTLASS; name its package, as in --package cutlass={major}.{minor}"
            )));
        }
        let mut kernel = kernel.clone();
        if cuda(workspace).is_some_and(|cuda| "12.8".parse().is_ok_and(|first| *cuda < first)) {
            kernel.device_flags.retain(|flag| !flag.contains("-static-global-template-stub"));
        }
        parts.push(part(name, &kernel, workspace.cell));
    }
    if parts.is_empty() {
        return Err(Stop::Unsupported("build.toml has no kernel for this toolkit".to_owned()));
    }
    Ok(parts)
}

fn binding_as_kernel(binding: &Binding) -> Kernel {
    let mut kernel = Kernel::default();
    kernel.src.clone_from(&binding.src);
    kernel.include.clone_from(&binding.include);
    kernel.cxx_flags.clone_from(&binding.cxx_flags);
    kernel
}

fn part(name: &str, kernel: &Kernel, cell: &Cell) -> Value {
    let is_source = |file: &&String| regex_is_match!(r"\.(c|cc|cpp|cxx|cu|hip)$", file);
    // The user may pick among a kernel's own architectures, and cannot add to them.
    let own = kernel.architectures.as_ref().map_or(&[][..], |list| &list.0);
    let are_own = !cell.arch.is_empty() && cell.arch.iter().all(|arch| own.contains(arch));
    let chosen = if are_own { &cell.arch } else { own };
    let with_flag = |arch: &Arch| (arch.to_string(), arch.flag());
    json!({
        "name": name,
        "sources": Vec::from_iter(kernel.src.iter().filter(is_source)),
        "include": kernel.include,
        "cxx_flags": kernel.cxx_flags,
        "device_flags": kernel.device_flags,
        "architectures": Vec::from_iter(chosen.iter().map(with_flag)),
    })
}

fn defines(binding: &Binding, back_end: BackEnd) -> Vec<String> {
    let name = hub_kernel::name(back_end).to_uppercase();
    let mut defines = vec![format!("-D{name}_KERNEL")];
    if back_end != BackEnd::Cpu {
        defines.push(format!("-DUSE_{name}=1"));
    }
    if let Some(abi) = binding.stable_abi(back_end) {
        let minor: Option<u32> = abi.to_string().split('.').nth(1).and_then(|n| n.parse().ok());
        let (major, minor) = (abi.major(), minor.unwrap_or(0));
        defines.push(format!("-DTORCH_TARGET_VERSION=0x{major:02x}{minor:02x}000000000000"));
    }
    defines
}
