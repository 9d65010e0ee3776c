"""The setup.py of a project whose PyTorch extensions are [[target]] tables.

KERNEL_MATRIX_TARGETS holds those of this cell, with their patterns expanded.
"""

import importlib
import json
import os
from typing import Any

from setuptools import setup

torch: Any = importlib.import_module("torch")
cpp_extension: Any = importlib.import_module("torch.utils.cpp_extension")


def extension(target: dict[str, Any]) -> Any:
    make = cpp_extension.CUDAExtension if torch.cuda.is_available() else cpp_extension.CppExtension
    defines = [f"-D{define}" for define in target["defines"]]
    device_flags = target["hipcc-flags" if torch.version.hip else "nvcc-flags"]
    return make(
        target["name"],
        target["sources"],
        include_dirs=[os.path.abspath(folder) for folder in target["include-dirs"]],
        extra_compile_args={"cxx": defines + target["cxx-flags"], "nvcc": defines + device_flags},
        libraries=target["libraries"],
        extra_link_args=target["link-flags"],
    )


if __name__ == "__main__":
    setup(
        name="targets",
        packages=[],
        ext_modules=[extension(t) for t in json.loads(os.environ["KERNEL_MATRIX_TARGETS"])],
        cmdclass={"build_ext": cpp_extension.BuildExtension},
    )
