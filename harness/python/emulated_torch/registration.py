"""Which kernel each of PyTorch's operators gets in place of its CUDA kernel."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import gpu
from .dispatcher import call_below_autograd
from .equivalents import EQUIVALENTS
from .kernel import Kernel
from .schema import Arguments, Schema

C: Any = torch._C
Implementation = Callable[[Arguments], Any]

# These launch no kernel, so they stay as they are. So does every operator that returns a view.
UNCHANGED = {
    "CUDA": """
        empty empty_strided _efficientzerotensor resize_ set_ is_set_to record_stream is_pinned
        _pin_memory sparse_dim dense_dim _local_scalar_dense _fused_sdp_choice _use_cudnn_ctc_loss
        _use_miopen_ctc_loss
    """,
    "Sparse": """
        empty empty_like zeros clone copy_ copy_sparse_to_sparse_ resize_ resize_as_sparse_
        sparse_resize_ sparse_resize_and_clear_ _sparse_coo_tensor_with_dims _coalesced_ _dimI _dimV
        _sparse_coo_tensor_with_dims_and_tensors _nnz is_coalesced sparse_dim dense_dim
    """,
}
# These have one kernel for all devices, which picks a library or launches a kernel by itself.
CHOOSE_BY_DEVICE = """
    copy_ convolution _convolution
"""
COMPOSITE_KEYS = (
    "CompositeExplicitAutograd",
    "CompositeExplicitAutogradNonFunctional",
    "CompositeImplicitAutograd",
)
# A registration lasts as long as its library.
LIBRARIES: list[Any] = []


@functools.cache
def operators_of(key: str) -> set[str]:
    names = C._dispatch_get_registrations_for_dispatch_key(key)
    return {name[len("aten::") :] for name in names if name.startswith("aten::")}


def returns_view(full_name: str) -> bool:
    name, _, overload = full_name.partition(".")
    results = C._get_schema(f"aten::{name}", overload).returns
    return any(result.alias_info and not result.alias_info.is_write for result in results)


def device_independent(schema: Schema) -> Implementation | None:
    """The kernel that is written in terms of other operators, or that the CPU has."""
    for key in (*COMPOSITE_KEYS, "CPU"):
        if schema.full_name in operators_of(key):
            parsed = C._dispatch_key_parse(key)
            return lambda arguments: schema.call_kernel_of(parsed, **arguments)
    return None


def copy(schema: Schema, own: Implementation) -> Implementation:
    """PyTorch's own `copy_` wherever that is a `cudaMemcpy`, and so sees errors and captures."""
    on_host = Kernel(schema)

    def implementation(arguments: Arguments) -> Any:
        to, source = arguments["self"], arguments["src"]
        if not isinstance(source, Tensor):
            return to.fill_(source)
        is_alike = all(
            describe(to) == describe(source)
            for describe in (Tensor.size, Tensor.is_conj, Tensor.is_neg, lambda one: one.dtype)
        )
        is_memcpy = is_alike and to.is_contiguous() and source.is_contiguous()
        return own(arguments) if is_memcpy or to.device != source.device else on_host(arguments)

    return implementation


def choose(schema: Schema, key: str) -> Implementation:
    independent = device_independent(schema)
    if key != "CUDA":
        return Kernel(schema)
    if independent and schema.name == "copy_":
        return copy(schema, independent)
    if independent and schema.name.startswith("_foreach_"):
        # One operator for each tensor, since a list may mix devices and types.
        return independent
    if independent and schema.full_name == "fill_.Tensor":
        on_host = Kernel(schema)
        return lambda arguments: (on_host if arguments["self"].is_cuda else independent)(arguments)
    equivalent = EQUIVALENTS.get(schema.full_name)
    if equivalent and (equivalent.replaces_cpu_kernel or not independent):
        return Kernel(schema, equivalent.function)
    if independent:
        return Kernel(schema)
    return lambda _: gpu.not_emulated(f"aten::{schema.full_name}, which has no CPU kernel")


def lazy_kernel(full_name: str, key: str) -> Callable[..., Any]:
    """Reads the schema at the first call, since a process uses few of the operators."""

    @functools.cache
    def prepare() -> tuple[Schema, Implementation]:
        schema = Schema(full_name)
        return schema, choose(schema, key)

    def run(positional: tuple[Any, ...], named: Arguments) -> Any:
        schema, implementation = prepare()
        return implementation(schema.bind(positional, named))

    return lambda *positional, **named: call_below_autograd(run, positional, named)


def register(key: str, kernels: dict[str, Callable[..., Any]]) -> None:
    # `torch.library` would refuse a project's own later registration of the same operator.
    library = C._dispatch_library("IMPL", "aten", key)
    LIBRARIES.append(library)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, kernel in kernels.items():
            library.impl(name, key, kernel)


def register_kernels() -> None:
    for key in ("CUDA", "SparseCUDA", "SparseCsrCUDA"):
        unchanged = UNCHANGED["CUDA" if key == "CUDA" else "Sparse"].split()
        names = [name for name in operators_of(key) if name.partition(".")[0] not in unchanged]
        names = [name for name in names if not returns_view(name)]
        if key == "CUDA":
            composites = operators_of(COMPOSITE_KEYS[0])
            names += [name for name in CHOOSE_BY_DEVICE.split() if name in composites]
        register(key, {name: lazy_kernel(name, key) for name in names})
