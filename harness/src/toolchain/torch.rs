//! PyTorch as a build sees it: headers, `cpp_extension.py`, and the libraries' symbols.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use fs_err as fs;
use kernel_matrix_cells::{GccLimit, Rules, Version};
use lazy_regex::{bytes_regex, regex, regex_captures, regex_is_match};

use crate::{
    store::{Recipe, Source, Staging, Store, python, unpack_wheel},
    sys::{
        elf, files,
        process::{self, HELPER_LIMIT},
    },
};

/// Holds the one string of `libtorch_python.so` that a build needs.
const PYBIND11_ABI_FILE: &str = "lib/pybind11-abi.txt";
const DERIVE_ROCM: &str = include_str!("../../python/derive_rocm.py");

/// A `torch` package folder, from the store or from the user.
#[derive(Clone)]
pub(crate) struct Torch {
    pub(crate) root: PathBuf,
    pub(crate) version: Version,
    /// The CUDA or HIP release that it was built for.
    pub(crate) cuda: Option<Version>,
    pub(crate) hip: Option<Version>,
}

impl Torch {
    pub(super) fn ensure(store: &Store, version: &Version) -> Result<Self> {
        let folder = store.ensure(&Recipe {
            name: format!("torch-{version}"),
            basis: Vec::new(),
            sources: vec![Source::Wheels {
                requirements: vec![format!("torch=={version}")],
                python: Rules::get().default_python(Some(version)).clone(),
                dependencies: false,
            }],
            finish: &finish,
        })?;
        Self::open(&folder)
    }

    /// Opens the package at `path`, or in it, or in the environment there.
    pub(super) fn open(path: &Path) -> Result<Self> {
        let environments = files::entries(&path.join("lib")).into_iter();
        let mut candidates = [path.to_owned(), path.join("torch")]
            .into_iter()
            .chain(environments.map(|(_, python)| python.join("site-packages/torch")));
        let root = candidates.find(|root| root.join("utils/cpp_extension.py").is_file());
        let root = fs::canonicalize(root.context("it holds no torch/utils/cpp_extension.py")?)?;
        let text = fs::read_to_string(root.join("version.py"))?;
        let value = |name: &str| {
            let mut found =
                regex!(r#"(?m)^(\w+)[^=\n]*= ['"](\d+(?:\.\d+)*)"#).captures_iter(&text);
            found.find(|line| &line[1] == name)?[2].parse().ok()
        };
        let version = value("__version__").context("version.py names no release")?;
        Ok(Self { version, cuda: value("cuda"), hip: value("hip"), root })
    }

    /// The limit that this release's own `cpp_extension.py` sets for a CUDA release, if any.
    pub(super) fn gcc_limit(&self, cuda: &Version) -> Result<Option<GccLimit>> {
        let text = fs::read_to_string(self.root.join("utils/cpp_extension.py"))?;
        let table = regex_captures!(r"(?s)\nCUDA_GCC_VERSIONS[^\n]*\{(.*?)\n\}", &text);
        let series = cuda.truncated(2).to_string();
        let rows = regex!(r#"['"]([\d.]+)['"]: \(.*, \((\d+), \d+\)\)"#);
        let mut rows = rows.captures_iter(table.map_or("", |(_, table)| table));
        let Some(row) = rows.find(|row| row[1] == series) else { return Ok(None) };
        let set_by = format!("PyTorch {} with CUDA {series}", self.version.truncated(2));
        Ok(Some(GccLimit { newest_major: row[2].parse::<u32>()? - 1, set_by }))
    }

    /// Whether its libraries use the C++11 `std::string`.
    pub(crate) fn cxx11_abi(&self) -> Result<bool> {
        let c10 = elf::read(&self.root.join("lib/libc10.so"))?;
        Ok(c10.exports.iter().any(|symbol| {
            symbol.starts_with("_ZN3c10") && symbol.contains("__cxx1112basic_string")
        }))
    }

    /// The compiler, library and ABI tags of its pybind11, such as `_gcc_libstdcpp_cxxabi1011`.
    pub(crate) fn pybind11_abi(&self) -> Result<String> {
        match fs::read_to_string(self.root.join(PYBIND11_ABI_FILE)) {
            Ok(abi) => Ok(abi),
            Err(_) => scan_pybind11_abi(&self.root.join("lib/libtorch_python.so")),
        }
    }

    /// A ROCm PyTorch derived from this CUDA one by its own hipify, as AMD's builds are.
    pub(super) fn for_rocm(&self, store: &Store) -> Result<Self> {
        let folder = store.ensure(&Recipe {
            name: format!("torch-{}-rocm", self.version),
            basis: vec![files::text(&self.root), files::sha256(DERIVE_ROCM)],
            sources: Vec::new(),
            finish: &|staging: &Staging<'_>| {
                let (root, script) =
                    (staging.root.join("torch"), staging.scratch.join("derive_rocm.py"));
                files::link_missing(&self.root, &root)?;
                for (name, path) in files::entries(&root.join("lib")) {
                    if name.contains("cuda") || name.contains("nv") || name.contains("cusparse") {
                        files::remove(&path)?;
                    }
                }
                // These cannot be had. An empty linker script lets a link name them.
                for name in ["libc10_hip.so", "libtorch_hip.so"] {
                    fs::write(root.join("lib").join(name), "/* empty */\n")?;
                }
                fs::write(&script, DERIVE_ROCM)?;
                let mut derive = Command::new(python::for_tools(store)?);
                derive
                    .env_clear()
                    .args(["-I", "-B", "-X", "utf8"])
                    .arg(script)
                    .arg(root)
                    .arg(staging.scratch.join("tree"));
                process::run(&mut derive, HELPER_LIMIT)?.checked().map(drop)
            },
        })?;
        Self::open(&folder)
    }
}

/// Whether a build needs this file of the `torch` package.
pub(super) fn is_kept(name: &str) -> bool {
    regex_is_match!(
        r"^torch/(include/|share/cmake/|lib/[^/]+\.so|_vendor/(__init__|packaging/)|utils/hipify/|(utils/)?[^/]+\.py$)",
        name
    )
}

fn finish(staging: &Staging<'_>) -> Result<()> {
    for wheel in staging.wheels {
        unpack_wheel(wheel, staging.root, |name| is_kept(name).then_some(name))?;
    }
    strip_libraries(&staging.root.join("torch"))
}

/// Leaves of the libraries in the package at `root` only what a build asks of them.
pub(super) fn strip_libraries(root: &Path) -> Result<()> {
    fs::write(
        root.join(PYBIND11_ABI_FILE),
        scan_pybind11_abi(&root.join("lib/libtorch_python.so"))?,
    )?;
    for (name, path) in files::entries(&root.join("lib")) {
        if name.contains(".so") {
            elf::strip_to_interface(&path)?;
        }
    }
    Ok(())
}

fn scan_pybind11_abi(library: &Path) -> Result<String> {
    let bytes = fs::read(library)?;
    let found = bytes_regex!(r"(?-u)__pybind11_internals_v\d+(\w+?)__").captures(&bytes);
    Ok(found.map(|found| String::from_utf8_lossy(&found[1]).into_owned()).unwrap_or_default())
}
