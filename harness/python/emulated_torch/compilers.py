"""Names the libraries that compile GPU code at run time as not emulated, when one is about to.

Left alone, each would stop at some missing part, with an error that looks like the test's own.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from . import gpu

INDUCTOR = "torch.compile with Inductor on CUDA tensors"


def refuse(owner: Any, name: str, what: str, applies: Callable[..., bool] | None = None) -> None:
    original = getattr(owner, name, None)
    if original is None:
        return

    @functools.wraps(original)
    def refusing(*positional: Any, **named: Any) -> Any:
        if applies is None or applies(*positional, **named):
            gpu.not_emulated(what)
        return original(*positional, **named)

    setattr(owner, name, refusing)


def refuse_inductor_inputs(module: Any) -> None:
    def has_cuda_input(model_: Any, example_inputs_: Any, *_: Any, **__: Any) -> bool:
        return any(getattr(value, "is_cuda", False) for value in example_inputs_)

    refuse(module, "compile_fx", INDUCTOR, has_cuda_input)


def refuse_inductor_backend(module: Any) -> None:
    """For a graph that makes its CUDA tensors itself."""
    refuse(module.Scheduler, "create_backend", INDUCTOR, lambda _, device: device.type == "cuda")


def refuse_triton(module: Any) -> None:
    refuse(module.JITFunction, "run", "Triton")


def refuse_triton_autotuner(module: Any) -> None:
    refuse(module.Autotuner, "_bench", "Triton")


def refuse_cupy(module: Any) -> None:
    refuse(sys.modules.get("cupy.cuda.compiler"), "_compile_module_with_cache", "CuPy")
    # NVIDIA's runtime is linked into it, and cannot start. Asking for a card must not try it.
    refuse(module.cuda.runtime.CUDARuntimeError, "__init__", "CuPy")
    module.cuda.runtime.getDeviceCount = lambda: 1
    module.cuda.set_allocator(lambda size: gpu.not_emulated("CuPy"))


def refuse_numba(module: Any) -> None:
    dispatcher = getattr(sys.modules.get("numba.cuda.dispatcher"), "CUDADispatcher", None)
    for name in ("call", "compile", "specialize"):
        refuse(dispatcher, name, "numba.cuda")
    runtime = getattr(sys.modules.get("numba.cuda.cudadrv.devices"), "_Runtime", None)
    refuse(runtime, "get_or_create_context", "numba.cuda")
