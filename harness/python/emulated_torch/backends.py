"""Steers PyTorch away from NVIDIA's libraries, and answers what its own allocator cannot."""

from __future__ import annotations

import contextlib
import ctypes
import functools
from collections.abc import Iterator
from typing import Any

import torch

from . import gpu, registration
from .dispatcher import IS_HERMETIC
from .schema import Schema

C: Any = torch._C
ATTENTION = "scaled_dot_product_attention"
# How the flag of each of its backends is read, and how it is set.
ATTENTION_FLAGS = {
    backend: (getattr(C, f"_get_{backend}_sdp_enabled"), getattr(C, f"_set_sdp_use_{backend}"))
    for backend in ("math", "flash", "mem_efficient", "cudnn")
    if hasattr(C, f"_set_sdp_use_{backend}")
}


def configure() -> None:
    disable_cudnn()
    use_math_attention()
    report_memory()
    profile_cpu_only()
    report_streams()
    # TorchScript would compile what it fuses with NVRTC.
    C._jit_override_can_fuse_on_gpu(False)
    # Work is done in the order of its calls, so a delay would change nothing.
    C._cuda_sleep = lambda cycles: None


def disable_cudnn() -> None:
    C._set_cudnn_enabled(False)
    C._set_cudnn_enabled = lambda enabled: None
    vars(type(torch.backends.cudnn))["enabled"].setter = C._set_cudnn_enabled


@contextlib.contextmanager
def attention_backends(enabled: list[str]) -> Iterator[None]:
    before = {backend: is_enabled() for backend, (is_enabled, _) in ATTENTION_FLAGS.items()}
    try:
        for backend, (_, enable) in ATTENTION_FLAGS.items():
            enable(backend in enabled)
        yield
    finally:
        for backend, (_, enable) in ATTENTION_FLAGS.items():
            enable(before[backend])


def use_math_attention() -> None:
    schema = Schema(ATTENTION)
    composite = C._dispatch_key_parse("CompositeImplicitAutograd")

    def attention(*positional: Any, **named: Any) -> Any:
        enabled = [backend for backend, (is_enabled, _) in ATTENTION_FLAGS.items() if is_enabled()]
        with C.DisableTorchFunction():
            if IS_HERMETIC and positional[0]._has_symbolic_sizes_strides:
                gpu.not_emulated("compiling attention for dynamic shapes, before PyTorch 2.3")
            if "math" not in enabled and "cudnn" not in enabled:
                # It raises if a card has none of the wanted kernels for these arguments.
                torch._fused_sdp_choice(*positional, **named)
            with attention_backends(["math"]):
                return schema.call_kernel_of(composite, *positional, **named)

    for key in ("AutogradCUDA", "CUDA"):
        registration.register(key, {ATTENTION: attention})


def profile_cpu_only() -> None:
    profiler: Any = torch.autograd.profiler
    prepare = profiler._prepare_profiler

    @functools.cache
    def start_without_cupti() -> None:
        """Where there is a card, the profiler would start CUPTI whatever it is to record."""
        is_cpu_only = logs_errors = ctypes.c_bool(True)
        ctypes.CDLL("libtorch_cpu.so").libkineto_init(is_cpu_only, logs_errors)

    def prepare_without_cupti(config: Any, activities: Any, *rest: Any, **named: Any) -> Any:
        if profiler.ProfilerActivity.CUDA in activities:
            gpu.not_emulated("the profiler's CUDA activity")
        start_without_cupti()
        return prepare(config, activities, *rest, **named)

    profiler._prepare_profiler = prepare_without_cupti


def report_streams() -> None:
    """Lets the GPU tell a launch that ignores the current stream."""
    set_stream = C._cuda_setStream

    def set_and_report(*positional: Any, **named: Any) -> None:
        set_stream(*positional, **named)
        gpu.library().km_current_stream(torch.cuda.current_stream().cuda_stream)

    C._cuda_setStream = set_and_report


def report_memory() -> None:
    """Without its cache, PyTorch's allocator counts nothing."""

    def with_totals(statistics: Any) -> Any:
        def read(device: int) -> Any:
            found, (now, peak) = statistics(device), gpu.memory()
            for name in ("allocated_bytes", "reserved_bytes", "active_bytes", "requested_bytes"):
                found[name]["all"].update(current=now, peak=peak)
            return found

        return read

    def with_reset(reset: Any) -> Any:
        def reset_both(device: int) -> None:
            reset(device)
            gpu.memory(reset_peak=True)

        return reset_both

    for name, wrap in (
        ("_cuda_memoryStats", with_totals),
        ("_cuda_resetPeakMemoryStats", with_reset),
        ("_accelerator_getDeviceStats", with_totals),
        ("_accelerator_resetPeakStats", with_reset),
    ):
        if hasattr(C, name):
            setattr(C, name, wrap(getattr(C, name)))
