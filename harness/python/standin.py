"""What `import torch` gives a setup.py: PyTorch's build tools, on a machine with the cell's GPU.

This file is installed as `torch/__init__.py`. `torch.utils.cpp_extension`, `hipify` and
`torch.version` are the release's real files; the little that they and setup.py files ask of the
compiled library is answered here, from the description in KERNEL_MATRIX_MACHINE.
"""

import contextlib
import importlib
import json
import os
import re
import sys
import types
from typing import Any, NoReturn

_machine: dict[str, Any] = json.loads(os.environ["KERNEL_MATRIX_MACHINE"])
_root: str = _machine["torch"]
_cuda: str | None = _machine["cuda"]
_hip: str | None = _machine["hip"]
_archs: list[str] = _machine["arch"]
# conda-forge builds on machines that have no card, with a PyTorch whose version has no local tag.
_conda_forge: bool = _machine["conda_forge"]
_cards: list[str] = [] if _conda_forge else _archs

__path__ = [_root]
__file__ = os.path.join(_root, "__init__.py")


class NotInStandIn(AttributeError):
    """Something that a real PyTorch may have was asked for."""


def _missing(name: str) -> NoReturn:
    raise NotInStandIn(f"{name} needs a real PyTorch, and builds are captured without one")


def __getattr__(name: str) -> NoReturn:
    _missing(f"torch.{name}")


def _module(name: str, **members: object) -> None:
    """Adds `torch.<name>` with these members and no others."""
    module = types.ModuleType(f"torch.{name}")
    vars(module).update(members, __getattr__=lambda member: _missing(f"torch.{name}.{member}"))
    sys.modules[module.__name__] = module
    parent, _, leaf = module.__name__.rpartition(".")
    setattr(sys.modules[parent], leaf, module)


def _device(device: object = None) -> types.SimpleNamespace:
    """The machine has one card of each architecture."""
    if not _archs:
        raise AssertionError("Torch not compiled with CUDA enabled")
    if not _cards:
        raise RuntimeError("Found no NVIDIA driver on your system")
    arch = _cards[device if isinstance(device, int) else 0]
    if arch.startswith("gfx"):
        major, minor = int(arch[3:-2]), int(arch[-2], 16)
    else:
        major, minor = divmod(int(re.sub(r"\D", "", arch)), 10)
    return types.SimpleNamespace(name=arch, gcnArchName=arch, major=major, minor=minor)


def _pybind11_tags() -> dict[str, str | None]:
    tags = re.fullmatch(r"(_gcc|_clang)(_libstdcpp|_libcpp)(_cxxabi\d+)", _machine["pybind11_abi"])
    names = ["_PYBIND11_COMPILER_TYPE", "_PYBIND11_STDLIB", "_PYBIND11_BUILD_ABI"]
    return dict(zip(names, tags.groups(), strict=True)) if tags else dict.fromkeys(names, None)


def compiled_with_cxx11_abi() -> bool:
    return bool(_machine["cxx11_abi"])


def _describe_build() -> None:
    """Makes `torch.version` that of the same release built for the cell's toolkit."""
    version = vars(importlib.import_module("torch.version"))
    major = (version["cuda"] or "").split(".")[0]
    already = (_cuda and _cuda.split(".")[0] == major) or (_hip and version["hip"])
    if not already:
        rocm = _hip and ".".join(_hip.split(".")[:2])
        tag = f"cu{_cuda.replace('.', '')}" if _cuda else f"rocm{rocm}" if rocm else "cpu"
        release = version["__version__"].split("+")[0]
        version.update(__version__=f"{release}+{tag}", cuda=_cuda, hip=_hip)
        if "rocm" in version:
            version["rocm"] = rocm and f"{rocm}.0"
    if _conda_forge:
        version["__version__"] = version["__version__"].split("+")[0]


_module(
    "_C",
    _GLIBCXX_USE_CXX11_ABI=compiled_with_cxx11_abi(),
    _cuda_getArchFlags=lambda: " ".join(_archs),
    _has_cuda=bool(_archs),
    **_pybind11_tags(),
)
_module(
    "cuda",
    is_available=lambda: bool(_cards),
    _is_compiled=lambda: bool(_archs),
    device_count=lambda: len(_cards),
    current_device=lambda: 0,
    get_arch_list=lambda: list(_cards),
    get_device_properties=_device,
    get_device_name=lambda device=None: _device(device).name,
    get_device_capability=lambda device=None: (_device(device).major, _device(device).minor),
)
_module("backends", __path__=[])
_module("backends.cuda", is_built=lambda: bool(_archs))
_module("backends.mps", is_built=lambda: False, is_available=lambda: False)
_module("backends.openmp", is_available=lambda: True)
_module("xpu", get_arch_list=list, is_available=lambda: False, _is_compiled=lambda: False)
_module("distributed", is_available=lambda: True, is_initialized=lambda: False)
_module("__config__", parallel_info=lambda: "ATen/Parallel:\nATen parallel backend: OpenMP\n")
_module("monitor", _WaitCounter=lambda _: types.SimpleNamespace(guard=contextlib.nullcontext))
_module("_utils_internal", get_file_path=lambda _, *parts: os.path.join(_root, *parts))
_module(
    "utils",
    __path__=[os.path.join(_root, "utils")],
    cmake_prefix_path=os.path.join(_root, "share", "cmake"),
)

_describe_build()
__version__ = importlib.import_module("torch.torch_version").__version__
