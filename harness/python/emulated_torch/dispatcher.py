"""Keeps what an emulated kernel does out of the sight of autograd, autocast, modes and tracers."""

from __future__ import annotations

import functools
import gc
import operator
from collections.abc import Callable
from typing import Any

import torch

C: Any = torch._C
ABOVE_KERNELS = functools.reduce(
    operator.or_,
    [
        C.DispatchKeySet(C._dispatch_key_parse(name))
        for name in (
            "AutogradFunctionality",
            "AutogradOther",
            "ADInplaceOrView",
            "AutocastCPU",
            "AutocastCUDA",
            "Tracer",
            "Functionalize",
            "Python",
            "PythonDispatcher",
            "PythonTLSSnapshot",
            "FuncTorchDynamicLayerFrontMode",
            "FuncTorchDynamicLayerBackMode",
            "FuncTorchVmapMode",
            "VmapMode",
        )
    ],
)
# These run a Python kernel in a mode in which a tensor does not know its Python object. One that
# the garbage collector frees then is left with a dangling pointer.
IS_HERMETIC = torch.__version__ < "2.3"


def call_below_autograd(function: Callable[..., Any], *arguments: Any) -> Any:
    pauses_collector = IS_HERMETIC and gc.isenabled()
    if pauses_collector:
        gc.disable()
    try:
        with C._ExcludeDispatchKeyGuard(ABOVE_KERNELS), C.DisableTorchFunction():
            return function(*arguments)
    finally:
        if pauses_collector:
            gc.enable()
