//! CUDA toolkits, laid out as NVIDIA's installer does: `bin`, `include` and `lib64`.

use std::{
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use kernel_matrix_cells::{GccLimit, Platform, Rules, Version};
use lazy_regex::regex_captures;

use crate::{
    store::{CondaRequest, Recipe, Source, Staging, Store, unpack_wheel},
    sys::{elf, files, process},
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
    "nvcc,nvvm,crt,cudart,cccl,cublas,cusparse,cusolver,curand,nvtx,profiler";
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
            if stem != "libcudart" {
                elf::strip_to_interface(&file)?;
            }
            files::symlink(&*name, &lib.join(format!("{stem}.so")))?;
        }
    }
    files::symlink("lib", &root.join("lib64"))
}

pub(super) fn version(root: &Path) -> Result<Version> {
    let mut nvcc = Command::new(root.join("bin/nvcc"));
    // A subject's configuration may name a toolkit of its own making.
    nvcc.env_clear().env("PATH", "/usr/bin:/bin");
    let output = process::run(nvcc.arg("--version"), Duration::from_secs(60))?.checked()?;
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
