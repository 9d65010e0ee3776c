//! Reads Hugging Face's `build.toml`, as far as a build for Linux needs it.

use std::collections::BTreeMap;

use kernel_matrix_cells::{Arch, BackEnd, InputError, List, Version};
use lazy_regex::regex_is_match;
use serde::Deserialize;

#[derive(Clone, Deserialize)]
pub(crate) struct HubKernel {
    pub(crate) general: General,
    pub(crate) torch: Option<Binding>,
    #[serde(default, rename = "kernel")]
    pub(crate) kernels: BTreeMap<String, Kernel>,
}

#[derive(Clone, Deserialize)]
pub(crate) struct General {
    name: String,
    #[serde(default)]
    pub(crate) cuda: Bounds,
}

#[derive(Clone, Default, Deserialize)]
pub(crate) struct Bounds {
    minver: Option<Version>,
    maxver: Option<Version>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(crate) struct Binding {
    pub(crate) src: Vec<String>,
    pub(crate) include: Vec<String>,
    pub(crate) cxx_flags: Vec<String>,
    #[serde(flatten)]
    pub(crate) bounds: Bounds,
    stable_abi: Option<StableAbi>,
}

#[derive(Clone, Deserialize)]
#[serde(untagged)]
enum StableAbi {
    All(Version),
    ByBackEnd(BTreeMap<String, Version>),
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(crate) struct Kernel {
    /// The oldest files name none, and mean CUDA.
    backend: Option<String>,
    pub(crate) src: Vec<String>,
    pub(crate) include: Vec<String>,
    pub(crate) depends: Vec<String>,
    pub(crate) cxx_flags: Vec<String>,
    #[serde(alias = "cuda-flags", alias = "hip-flags")]
    pub(crate) device_flags: Vec<String>,
    #[serde(alias = "cuda-capabilities", alias = "rocm-archs")]
    pub(crate) architectures: Option<List<Arch>>,
    pub(crate) cuda_minver: Option<Version>,
}

impl HubKernel {
    pub(crate) const FILE: &str = "build.toml";

    /// Whether a file of that name is Hugging Face's, and not another tool's.
    pub(super) fn is_in(text: &str) -> bool {
        regex_is_match!(r"(?m)^\[general\]", text)
            && regex_is_match!(r"(?m)^\[(torch|tvm-ffi|kernel\.)", text)
    }

    pub(super) fn parse(text: &str) -> Result<Self, InputError> {
        let kernel: Self = toml::from_str(text).map_err(|error| InputError(error.to_string()))?;
        if !regex_is_match!(r"^[a-zA-Z][a-zA-Z0-9_-]*$", &kernel.general.name) {
            return Err(InputError(format!("`{}` cannot name a package", kernel.general.name)));
        } else if kernel.torch.is_none() {
            let why = "it has no [torch] table, and so no PyTorch extension to compile";
            return Err(InputError::new(why));
        }
        Ok(kernel)
    }

    pub(crate) fn package(&self) -> String {
        self.general.name.replace('-', "_")
    }

    /// The back ends that it has kernels for, the preferred one first.
    pub(crate) fn back_ends(&self) -> Vec<BackEnd> {
        let all = [BackEnd::Cuda, BackEnd::Rocm, BackEnd::Cpu].into_iter();
        all.filter(|back_end| self.kernels.values().any(|one| one.is_for(*back_end))).collect()
    }
}

impl Kernel {
    pub(crate) fn is_for(&self, back_end: BackEnd) -> bool {
        self.backend.as_deref().unwrap_or("cuda") == name(back_end)
    }
}

impl Binding {
    /// The release of PyTorch whose stable ABI it keeps to.
    pub(crate) fn stable_abi(&self, back_end: BackEnd) -> Option<&Version> {
        match self.stable_abi.as_ref()? {
            StableAbi::All(version) => Some(version),
            StableAbi::ByBackEnd(versions) => versions.get(name(back_end)),
        }
    }
}

impl Bounds {
    /// The bound that a release is beyond.
    pub(crate) fn refusal(&self, version: &Version) -> Option<String> {
        match (&self.minver, &self.maxver) {
            (Some(min), _) if version < min => Some(format!("{min} or later")),
            (_, Some(max)) if version > max && !version.is_in(max) => {
                Some(format!("{max} or earlier"))
            }
            _ => None,
        }
    }
}

pub(crate) fn name(back_end: BackEnd) -> &'static str {
    match back_end {
        BackEnd::Cpu => "cpu",
        BackEnd::Cuda => "cuda",
        BackEnd::Rocm => "rocm",
    }
}
