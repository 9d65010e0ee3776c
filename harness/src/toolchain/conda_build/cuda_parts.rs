//! Which conda-forge package holds a file of the CUDA libraries. nvcc's own packages hold the rest.

use kernel_matrix_cells::{Platform, feedstock::Requirement};

/// A package, and how the names of its headers and libraries begin.
struct Part {
    package: &'static str,
    stems: &'static [&'static str],
    /// Whether the store's toolkits have it. The others are fetched if a recipe lists them.
    in_store: bool,
}

const fn part(package: &'static str, stems: &'static [&'static str], in_store: bool) -> Part {
    Part { package, stems, in_store }
}

const PARTS: [Part; 14] = [
    part("libcublas-dev", &["cublas", "nvblas"], true),
    part("libcusparse-dev", &["cusparse"], true),
    part("libcusolver-dev", &["cusolver"], true),
    part("libcurand-dev", &["curand"], true),
    part("libcufft-dev", &["cufft", "cudalibxt"], true),
    part("cuda-nvrtc-dev", &["nvrtc"], true),
    part("cuda-nvtx-dev", &["nvtx", "nvToolsExt"], true),
    part("cuda-profiler-api", &["cuda_profiler_api", "cudaProfiler.h"], true),
    part("cuda-cupti-dev", &["cupti"], false),
    part("cuda-nvml-dev", &["nvml", "nvidia-ml"], false),
    part("libcufile-dev", &["cufile"], false),
    part("libnpp-dev", &["npp"], false),
    part("libnvjitlink-dev", &["nvJitLink"], false),
    part("libnvjpeg-dev", &["nvjpeg"], false),
];
/// Each of these brings all the parts.
const WHOLE: [&str; 3] = ["cuda", "cuda-toolkit", "cuda-libraries-dev"];
/// Packages whose files come with nvcc, or that hold only what a build loads and does not read.
const WITH_NVCC: [&str; 12] = [
    "cuda-version",
    "cuda-cccl",
    "cuda-crt",
    "cuda-cudart",
    "cuda-cudart-dev",
    "cuda-cudart-static",
    "cuda-driver-dev",
    "cuda-nvcc",
    "cuda-nvcc-dev",
    "cuda-nvcc-tools",
    "cuda-nvrtc",
    "cuda-nvtx",
];

/// The package of a header, a library or a `-l` flag.
pub(crate) fn package_of(path: &str) -> Option<&'static str> {
    let names = path.trim_start_matches("-l").split('/').map(|name| name.trim_start_matches("lib"));
    let owns = |part: &&Part| {
        names.clone().any(|name| part.stems.iter().any(|stem| name.starts_with(stem)))
    };
    // cuSPARSELt and the device extensions are packages of their own.
    let is_other = ["cusparseLt", "cublasdx", "cufftdx"].iter().any(|name| path.contains(name));
    if is_other { None } else { PARTS.iter().find(owns).map(|part| part.package) }
}

pub(crate) fn lists(requirements: &[Requirement], package: &str) -> bool {
    requirements.iter().any(|r| r.name == package || WHOLE.contains(&&*r.name))
}

/// Whether a package's headers are those of the CUDA runtime.
pub(super) fn has_runtime_headers(name: &str) -> bool {
    WHOLE.contains(&name) || ["cuda-cudart-dev", "cuda-cccl", "cuda-driver-dev"].contains(&name)
}

/// Whether the store's toolkit stands in for a package.
pub(super) fn is_in_store(name: &str) -> bool {
    let name = name.trim_end_matches(&Platform::TARGET.conda_package("")).trim_end_matches("-dev");
    let is_it = |package: &str| package.trim_end_matches("-dev") == name;
    WHOLE.into_iter().chain(WITH_NVCC).any(is_it)
        || PARTS.iter().any(|part| part.in_store && is_it(part.package))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_libraries_and_flags_name_their_package() {
        for (path, package) in [
            ("cusparse.h", Some("libcusparse-dev")),
            ("nvtx3/nvToolsExt.h", Some("cuda-nvtx-dev")),
            ("targets/x86_64-linux/lib/stubs/libcublasLt.so", Some("libcublas-dev")),
            ("-lcurand", Some("libcurand-dev")),
            ("cuda_runtime.h", None),
            ("cudaProfilerTypedefs.h", None),
            ("cusparseLt.h", None),
        ] {
            assert_eq!(package_of(path), package, "{path}");
        }
    }
}
