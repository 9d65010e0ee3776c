"""The setup.py of a project that Hugging Face's build.toml describes.

KERNEL_MATRIX_KERNEL holds the module's name and its parts: the binding, and each kernel of this
cell's back end. They have flags of their own, and make one module.
"""

import importlib
import json
import os
import subprocess
from typing import Any

from setuptools import setup

torch: Any = importlib.import_module("torch")
cpp_extension: Any = importlib.import_module("torch.utils.cpp_extension")
KERNEL: dict[str, Any] = json.loads(os.environ["KERNEL_MATRIX_KERNEL"])

# kernel-builder gives kernels the half-precision operators that PyTorch's flags take away.
HALF = ["HALF_OPERATORS", "HALF_CONVERSIONS", "BFLOAT16_CONVERSIONS", "HALF2_OPERATORS"]
DEVICE_FLAGS = ["-DENABLE_FP8"] + [
    f"-U__{'HIP' if torch.version.hip else 'CUDA'}_NO_{name}__" for name in HALF
]
AMD_TARGETS = [
    "gfx906",
    "gfx908",
    "gfx90a",
    "gfx942",
    "gfx950",
    "gfx1030",
    "gfx1100",
    "gfx1101",
    "gfx1200",
    "gfx1201",
]


def known_architectures() -> list[str]:
    if torch.version.hip:
        return AMD_TARGETS
    return subprocess.check_output(["nvcc", "--list-gpu-code"], text=True).split()


def architecture_flags(part: dict[str, Any]) -> list[str]:
    """Those of a part's own architectures that the compiler knows, or none for the cell's."""
    if not part["architectures"]:
        return []
    known = known_architectures()
    flags = [
        flag
        for name, flag in part["architectures"]
        if name in known or name.removesuffix("+PTX").rstrip("af") in known
    ]
    if not flags:
        raise RuntimeError(f"this toolkit has no architecture of the kernel {part['name']}")
    return flags


def extension(part: dict[str, Any]) -> Any:
    make = cpp_extension.CUDAExtension if torch.cuda.is_available() else cpp_extension.CppExtension
    return make(
        KERNEL["module"],
        part["sources"],
        include_dirs=[os.path.abspath(folder) for folder in part["include"]],
        extra_compile_args={
            "cxx": KERNEL["defines"] + part["cxx_flags"],
            "nvcc": KERNEL["defines"]
            + DEVICE_FLAGS
            + part["device_flags"]
            + architecture_flags(part),
        },
        py_limited_api=True,
    )


class BuildParts(cpp_extension.BuildExtension):  # type: ignore[misc]
    def _add_compile_flag(self, part: Any, flag: str) -> None:
        """With this one, <torch/torch.h> brings pybind11, which the limited API cannot serve."""
        if flag != "-DTORCH_API_INCLUDE_EXTENSION_H":
            super()._add_compile_flag(part, flag)

    def build_extension(self, part: Any) -> None:
        """Compiles each kernel, and links them all with the binding, which comes last."""
        binding = self.extensions[-1]
        if part is binding:
            super().build_extension(binding)
            return
        binding.extra_objects += self.compiler.compile(
            part.sources,
            output_dir=os.path.join(self.build_temp, str(self.extensions.index(part))),
            include_dirs=part.include_dirs,
            extra_postargs=part.extra_compile_args,
        )


if __name__ == "__main__":
    setup(
        name="kernel",
        packages=[],
        ext_modules=[extension(part) for part in KERNEL["parts"]],
        cmdclass={"build_ext": BuildParts},
    )
