"""Builds km_kernels._C against the installed PyTorch.

The GPU kernels are built when PyTorch has GPU support and finds a toolkit. FORCE_CUDA=1 insists
on them, and FORCE_CUDA=0 leaves them out. PyTorch chooses the architectures and the C++ standard.
"""

from __future__ import annotations

import os
from pathlib import Path

import torch
from setuptools import Extension, setup
from torch.utils import cpp_extension

ROOT = Path(__file__).resolve().parent
KERNELS = ("deform_attn", "sinkhorn", "normalize")


def wants_gpu() -> bool:
    forced = os.environ.get("FORCE_CUDA", "")
    if forced not in ("", "0", "1"):
        raise SystemExit(f"FORCE_CUDA must be 0 or 1, not {forced!r}")
    if forced:
        return forced == "1"
    if torch.version.hip is not None:
        return cpp_extension.ROCM_HOME is not None
    return torch.version.cuda is not None and cpp_extension.CUDA_HOME is not None


def extension() -> Extension:
    gpu = wants_gpu()
    sources = ["binding/module.cpp", *(f"{name}/{name}_cpu.cpp" for name in KERNELS)]
    if gpu:
        sources += [f"{name}/{name}.cu" for name in KERNELS]
    make = cpp_extension.CUDAExtension if gpu else cpp_extension.CppExtension
    made: Extension = make(  # type: ignore[no-untyped-call]
        "km_kernels._C",
        sources,
        include_dirs=[str(ROOT / "include")],
        define_macros=[("KM_WITH_GPU", None)] if gpu else [],
        # Without these, a second build in the same tree would miss a changed header.
        depends=sorted(
            str(header.relative_to(ROOT))
            for folder in ("include/km", "common", "binding", *KERNELS)
            for header in (ROOT / folder).glob("*.h")
        ),
        # Python's own flags ask for debug information, which is slow to make for PyTorch's headers.
        extra_compile_args={"cxx": ["-O2", "-g0", "-fvisibility=hidden"], "nvcc": ["-O2"]},
    )
    return made


setup(
    packages=["km_kernels"],
    package_dir={"": "python"},
    package_data={"km_kernels": ["py.typed", "*.pyi"]},
    ext_modules=[extension()],
    cmdclass={"build_ext": cpp_extension.BuildExtension},
)
