"""Presents PyPI's PyTorch as the same release built for the cell's toolkit.

This file is installed as `torch/_kernel_matrix.py`, and is the last thing that `import torch` runs.
KERNEL_MATRIX_TORCH_BUILD is `cpu`, or such as `cuda 12.9` or `rocm 6.2.41134`. Where the wheel is
the right build, it is unset.
"""

import os
import sys
from typing import Any


def present(torch: Any, build: str) -> None:
    kind, _, toolkit = build.partition(" ")
    series = ".".join(toolkit.split(".")[:2])
    tag = {"cpu": "cpu", "cuda": "cu" + series.replace(".", ""), "rocm": "rocm" + series}[kind]
    version = torch.version
    version.__version__ = f"{version.__version__.split('+')[0]}+{tag}"
    version.cuda = series if kind == "cuda" else None
    version.hip = toolkit if kind == "rocm" else None
    torch.__version__ = torch.torch_version.__version__ = torch.torch_version.TorchVersion(
        version.__version__
    )
    if kind == "cpu":
        torch.cuda._is_compiled = torch.backends.cuda.is_built = lambda: False
    if kind == "rocm":
        if hasattr(version, "rocm"):
            version.rocm = f"{series}.0"
        torch._C._cuda_getArchFlags = lambda: os.environ["KERNEL_MATRIX_CARDS"].replace(",", " ")


def present_cudnn(cudnn: Any) -> None:
    """Has PyTorch report the cuDNN that it was built with, which its wheel would have brought."""
    major, minor, patch = cudnn.getCompileVersion()
    cudnn.getRuntimeVersion = cudnn.getCompileVersion
    cudnn.getVersionInt = lambda: major * (10000 if major >= 9 else 1000) + minor * 100 + patch


present_cudnn(sys.modules["torch"]._C._cudnn)
if "KERNEL_MATRIX_TORCH_BUILD" in os.environ:
    present(sys.modules["torch"], os.environ["KERNEL_MATRIX_TORCH_BUILD"])
