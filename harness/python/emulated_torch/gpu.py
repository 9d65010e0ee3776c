"""The emulated GPU's library."""

from __future__ import annotations

import ctypes
import functools
import os
from ctypes import c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any, NoReturn

PATH = os.environ.get("KERNEL_MATRIX_GPU", "libkernel_matrix_gpu.so")
HostFunction = ctypes.CFUNCTYPE(None, c_void_p)


class NotEmulated(RuntimeError):
    pass


@functools.cache
def library() -> Any:
    gpu: Any = ctypes.CDLL(PATH)
    counter = ctypes.POINTER(c_uint64)
    for function, result, parameters in (
        (gpu.km_host_view, c_void_p, [c_uint64, c_size_t]),
        (gpu.km_written, None, [c_uint64, c_size_t]),
        (gpu.km_current_stream, None, [c_void_p]),
        (gpu.km_captures, c_int, []),
        (gpu.km_memory, None, [counter, counter, c_int]),
        (gpu.km_not_emulated, None, [c_char_p]),
        (gpu.km_fault, None, [c_char_p]),
        (gpu.cudaLaunchHostFunc, c_int, [c_void_p, HostFunction, c_void_p]),
    ):
        function.restype, function.argtypes = result, parameters
    return gpu


def not_emulated(what: str) -> NoReturn:
    """Logs it first, so that a test which catches the exception still counts as not run."""
    library().km_not_emulated(what.encode())
    raise NotEmulated(f"not emulated: {what}")


def log_fault(message: str) -> None:
    library().km_fault(" ".join(message.split()).encode())


def illegal_access(size: int) -> NoReturn:
    message = f"a PyTorch operator was given {size} bytes that are freed, or not on the GPU"
    log_fault(message)
    raise RuntimeError(f"CUDA error: an illegal memory access was encountered: {message}")


def host_address(address: int, size: int) -> int:
    found: int | None = library().km_host_view(address, size)
    return found or illegal_access(size)


def memory(reset_peak: bool = False) -> tuple[int, int]:
    """The bytes that are allocated, and the most that were."""
    now, peak = c_uint64(), c_uint64()
    library().km_memory(now, peak, reset_peak)
    return now.value, peak.value
