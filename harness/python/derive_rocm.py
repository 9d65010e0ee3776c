"""Adds the headers of a ROCm build to a copy of PyTorch's CUDA wheel, with its own hipify.

Usage: derive_rocm.py TORCH_FOLDER SCRATCH_FOLDER

The copy's files are hard links to the original's, so they are replaced and never written to.
"""

import importlib
import shutil
import sys
from pathlib import Path

# The header folders that PyTorch's ROCm build converts, and their place in its source tree.
CONVERTED = {
    "c10/cuda": "c10/cuda",
    "ATen/cuda": "aten/src/ATen/cuda",
    "ATen/native/cuda": "aten/src/ATen/native/cuda",
    "THC": "aten/src/THC",
    "torch/headeronly/cuda": "torch/headeronly/cuda",
}

# ATen's headers name these types of AMD's libraries. Nothing else of them is declared, so code
# that calls them does not compile, and is reported as not checked.
TYPES = {
    "hipblas/hipblas.h": ["hipblasHandle_t", "hipblasStatus_t"],
    "hipblaslt/hipblaslt.h": ["hipblasLtHandle_t"],
    "hipblaslt/hipblaslt-ext.hpp": [],
    "hipsolver/hipsolver.h": ["hipsolverHandle_t", "hipsolverDnHandle_t", "hipsolverStatus_t"],
    "hipsparse/hipsparse.h": ["hipsparseHandle_t", "hipsparseStatus_t"],
}


def put(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_text(text, encoding="utf-8")


def convert(torch: Path, tree: Path) -> None:
    include = torch / "include"
    for folder, place in CONVERTED.items():
        if (include / folder).is_dir():
            shutil.copytree(include / folder, tree / place)
    originals = {path: path.read_bytes() for path in tree.rglob("*") if path.is_file()}

    sys.path.append(str(torch / "utils"))
    hipify = importlib.import_module("hipify.hipify_python")
    hipify.hipify(str(tree), output_directory=str(tree), show_progress=False, hip_clang_launch=True)

    for path in tree.rglob("*"):
        if path.is_file() and path.read_bytes() != originals.get(path):
            name = path.relative_to(tree).as_posix().removeprefix("aten/src/")
            put(include / name, path.read_text(encoding="utf-8"))


def configure(include: Path) -> None:
    """Writes what CMake would generate, and the libraries' types."""
    put(
        include / "c10/hip/impl/hip_cmake_macros.h",
        "#pragma once\n#define C10_HIP_BUILD_SHARED_LIBS\n",
    )
    config = include / "ATen/hip/HIPConfig.h"
    text = config.read_text(encoding="utf-8")
    text = text.replace("#define AT_ROCM_ENABLED() 0", "#define AT_ROCM_ENABLED() 1")
    for library in ["CUDNN", "CUSPARSELT"]:
        text = text.replace(
            f"#define AT_{library}_ENABLED() 1", f"#define AT_{library}_ENABLED() 0"
        )
    put(config, text)
    for header, names in TYPES.items():
        lines = [
            f"typedef {'void*' if 'Handle' in name else 'enum {}'} {name};\n" for name in names
        ]
        put(include / header, "#pragma once\n" + "".join(lines))


def main() -> None:
    torch, tree = Path(sys.argv[1]), Path(sys.argv[2])
    convert(torch, tree)
    configure(torch / "include")


if __name__ == "__main__":
    main()
