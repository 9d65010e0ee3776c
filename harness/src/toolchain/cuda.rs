//! CUDA toolkits, laid out as NVIDIA's installer does: `bin`, `include` and `lib64`.

use std::{
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use kernel_matrix_cells::{Arch, GccLimit, Platform, Rules, Version};
use lazy_regex::regex_captures;

use super::Gpu;
use crate::{
    store::{CondaRequest, Recipe, Source, Staging, Store, unpack_wheel},
    sys::{elf, files, process, stop::Stop},
};

/// Taken for their headers and link stubs; the libraries themselves would add gigabytes.
const CONDA_HEADERS: [&str; 8] = [
    "libcublas-dev",
    "libcusparse-dev",
    "libcusolver-dev",
    "libcurand-dev",
    "libcufft-dev",
    "cuda-nvrtc-dev",
    "cuda-nvtx-dev",
    "cuda-profiler-api",
];
const WHEEL_EXTRAS: &str =
    "nvcc,nvvm,crt,cudart,cccl,cublas,cusparse,cusolver,curand,cufft,nvrtc,nvtx,profiler";
const TARGET: &str = Platform::TARGET.cuda_targets;
/// Before this, PyPI's wheels are not a whole compiler.
const FIRST_MAJOR_ON_PYPI: u32 = 13;

pub(super) fn ensure(store: &Store, version: &Version) -> Result<PathBuf> {
    let series = version.truncated(2);
    let mut sources = vec![Source::Conda(CondaRequest {
        specs: vec![
            format!("cuda-version {series}.*"),
            format!("cuda-nvcc-impl =={version}"),
            "cuda-cudart-dev".to_owned(),
            "cuda-cudart-static".to_owned(),
        ],
        headers: CONDA_HEADERS
            .map(String::from)
            .into_iter()
            .chain([Platform::TARGET.conda_package("cuda-driver-dev")])
            .collect(),
        ..CondaRequest::default()
    })];
    if version.major() >= FIRST_MAJOR_ON_PYPI {
        // The `cuda-toolkit` release that has this nvcc pins all the other parts.
        let requirements = vec![
            format!("nvidia-cuda-nvcc=={version}"),
            format!("cuda-toolkit[{WHEEL_EXTRAS}]=={series}.*"),
        ];
        let python = Rules::get().default_python(None).clone();
        sources.push(Source::Wheels { requirements, python, dependencies: true });
    }
    store.ensure(&Recipe {
        name: format!("cuda-{version}"),
        basis: Vec::new(),
        sources,
        finish: &|staging: &Staging<'_>| {
            if staging.wheels.is_empty() {
                from_conda(staging.root)
            } else {
                from_wheels(staging)
            }?;
            let found = self::version(staging.root)?;
            ensure!(found == *version, "its nvcc is {found}");
            Ok(())
        },
    })
}

fn from_conda(root: &Path) -> Result<()> {
    files::remove_each(root, &["conda-meta", "share"])?;
    files::symlink(format!("{TARGET}/include"), &root.join("include"))?;
    files::symlink(format!("{TARGET}/lib"), &root.join("lib64"))?;
    let lib = root.join(TARGET).join("lib");
    for (name, path) in files::entries(&lib) {
        let stub = Path::new("stubs").join(&name);
        if !path.exists() && lib.join(&stub).exists() {
            files::symlink(stub, &path)?;
        } else if !path.exists() || name.starts_with("libnvptxcompiler") {
            files::remove(&path)?;
        }
    }
    Ok(())
}

fn from_wheels(staging: &Staging<'_>) -> Result<()> {
    let (root, lib) = (staging.root, staging.root.join("lib"));
    fn place(name: &str) -> Option<&str> {
        let path = name.strip_prefix("nvidia/cu")?.split_once('/')?.1;
        let unused =
            path.ends_with(".a") && !path.contains("/libcuda") && !path.contains("culibos");
        (!unused && !path.contains(".alt.")).then_some(path)
    }
    for wheel in staging.wheels {
        for file in unpack_wheel(wheel, root, place)? {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            let Some((stem, _)) = name.split_once(".so.").filter(|_| file.parent() == Some(&lib))
            else {
                continue;
            };
            let plain = format!("{stem}.so");
            if stem == "libcudart" {
                files::symlink(&*name, &lib.join(plain))?;
                continue;
            }
            // Under its soname, a module's run path would lead the loader to what it cannot load.
            elf::strip_to_interface(&file)?;
            fs::create_dir_all(lib.join("stubs"))?;
            fs::rename(&file, lib.join("stubs").join(&plain))?;
            files::symlink(format!("stubs/{plain}"), &lib.join(plain))?;
        }
    }
    files::symlink("lib", &root.join("lib64"))
}

fn ask_nvcc(root: &Path, flag: &str) -> Result<String> {
    let mut nvcc = Command::new(root.join("bin/nvcc"));
    // A subject's configuration may name a toolkit of its own making.
    nvcc.env_clear().env("PATH", "/usr/bin:/bin");
    process::run(nvcc.arg(flag), Duration::from_secs(60))?.checked()
}

/// Refuses an architecture that nvcc would. `--list-gpu-code` leaves out those such as `sm_90a`.
pub(super) fn require_architectures(cuda: &Gpu, wanted: &[Arch]) -> Result<(), Stop> {
    if wanted.is_empty() {
        return Ok(());
    }
    let help = ask_nvcc(&cuda.root, "--help")?;
    let Some((_, section)) = help.split_once("\n--gpu-code") else { return Ok(()) };
    let Some((_, allowed)) = section.split_once("Allowed values") else { return Ok(()) };
    let allowed = allowed.split('.').next().unwrap_or_default().split('\'');
    let mut known: Vec<Arch> =
        allowed.filter(|name| name.starts_with("sm_")).flat_map(str::parse).collect();
    known.sort();
    let known: Vec<_> = known.iter().map(Arch::to_string).collect();
    match wanted.iter().find(|arch| !known.contains(&arch.to_string().replace("+PTX", ""))) {
        Some(arch) => Err(Stop::Unsupported(format!(
            "nvcc {} does not know {arch}; it takes {}",
            cuda.version.truncated(2),
            known.join(" ")
        ))),
        None => Ok(()),
    }
}

/// A release as `CUDA_VERSION` has it, such as 12090.
pub(super) fn number(version: &Version) -> u32 {
    let minor = version.to_string().split('.').nth(1).and_then(|minor| minor.parse().ok());
    version.major() * 1000 + minor.unwrap_or(0) * 10
}

pub(super) fn version(root: &Path) -> Result<Version> {
    let output = ask_nvcc(root, "--version")?;
    let (_, version) =
        regex_captures!(r", V(\d+\.\d+\.\d+)", &output).context("nvcc names no release")?;
    Ok(version.parse()?)
}

/// The folders in which a toolkit may keep its headers.
fn include_folders(root: &Path) -> [PathBuf; 2] {
    [root.join("include"), root.join(TARGET).join("include")]
}

pub(super) fn library_folders(root: &Path) -> Vec<PathBuf> {
    let folders = [root.join("lib64"), root.join(TARGET).join("lib"), root.join("lib")];
    let folder = folders.into_iter().find(|folder| folder.is_dir());
    folder.into_iter().flat_map(|folder| [folder.clone(), folder.join("stubs")]).collect()
}

/// The limit that nvcc's own `host_config.h` enforces.
pub(super) fn gcc_limit(root: &Path, version: &Version) -> Result<GccLimit> {
    let read = |folder: PathBuf| fs::read_to_string(folder.join("crt/host_config.h")).ok();
    let header = include_folders(root).into_iter().find_map(read);
    let header = header.with_context(|| format!("{} has no crt/host_config.h", root.display()))?;
    let limit = regex_captures!(r"#if __GNUC__ > (\d+)\s+#error", &header);
    let (_, major) = limit.context("crt/host_config.h does not say which gcc nvcc accepts")?;
    Ok(GccLimit { newest_major: major.parse()?, set_by: format!("nvcc {}", version.truncated(2)) })
}
