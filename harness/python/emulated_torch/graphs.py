"""Operators in a CUDA graph: each is a host function, which the runtime calls at every replay."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import dispatcher, gpu
from .memory import CPU, Views, laid_out_as, tensors_in
from .schema import Arguments, Schema

C: Any = torch._C
INDEXING = ("index", "_index_put_impl")
# Besides those that PyTorch tags, these read a value back on a card.
UNTAGGED_WAITS = ("_unique", "_to_sparse", "_to_sparse_csr", "_linalg_eigh", "_linalg_svd")
# A graph is given the key of its function here. The runtime does not tell when one is destroyed.
RECORDED: dict[int, tuple[str, Callable[[], None]]] = {}


def is_capturing() -> bool:
    return bool(gpu.library().km_captures() and C._cuda_isCurrentStreamCapturing())


def may_wait_for_device(schema: Schema) -> bool:
    tags = (C.Tag.dynamic_output_shape, C.Tag.data_dependent_output)
    is_tagged = any(tag in schema.tags for tag in tags)
    return is_tagged or schema.family in (*INDEXING, *UNTAGGED_WAITS)


def waits_for_device(schema: Schema, arguments: Arguments) -> bool:
    """For an operator that may: whether this call has the host wait for the card."""
    if schema.family == "repeat_interleave":
        return arguments.get("output_size") is None
    if schema.family not in INDEXING:
        return True
    indices = tensors_in(arguments["indices"])
    masks = [index for index in indices if index.dtype in (torch.bool, torch.uint8)]
    if any(index.is_cpu and index.dim() for index in indices):
        return True
    values = arguments.get("values")
    # PyTorch turns `x[mask] = 1` into `masked_fill_`.
    is_fill = values is not None and values.is_cpu and not arguments.get("accumulate")
    return bool(masks) and not (is_fill and len(indices) == 1)


def require_dense(tensor: Tensor) -> None:
    if tensor.layout != torch.strided:
        gpu.not_emulated("a sparse tensor in a CUDA graph")


class Placeholders(Views):
    """CPU tensors with the layouts of the device's, and one value throughout."""

    def __init__(self, value: int) -> None:
        super().__init__()
        self.value = value

    def host_storage(self, storage: Any) -> Any:
        return torch.zeros(storage.nbytes(), dtype=torch.uint8, device=CPU).untyped_storage()

    def of(self, tensor: Tensor) -> Tensor:
        require_dense(tensor)
        view = super().of(tensor)
        return view.fill_(self.value) if self.value and tensor.is_cuda else view


class Addresses:
    """Tensors as a graph holds them: by address, without keeping them alive. A CPU scalar is held
    by its value."""

    def __init__(self) -> None:
        self.storages: dict[int, Any] = {}
        self.tensors: dict[int, Tensor] = {}

    def of(self, tensor: Tensor) -> Tensor:
        if not tensor.is_cuda:
            return tensor.clone()
        if tensor._cdata not in self.tensors:
            storage: Any = tensor.untyped_storage()
            place = storage.data_ptr(), tensor.device, storage.nbytes()
            unowned = C._construct_storage_from_data_pointer(*place)
            unowned = self.storages.setdefault(storage._cdata, unowned)
            self.tensors[tensor._cdata] = laid_out_as(tensor, unowned, tensor.device)
        return self.tensors[tensor._cdata]


@gpu.HostFunction  # type: ignore[untyped-decorator]
def replay(key: int) -> None:
    name, function = RECORDED[key]
    try:
        dispatcher.call_below_autograd(function)
    except gpu.NotEmulated:
        pass
    except Exception as error:
        # No exception can pass through the runtime. On a card this is a device-side assertion.
        gpu.log_fault(f"aten::{name} failed in the replay of a CUDA graph: {error}")


def record(schema: Schema, function: Callable[[], None]) -> None:
    key = id(function)
    RECORDED[key] = (schema.full_name, function)
    stream = torch.cuda.current_stream().cuda_stream
    torch.cuda.check_error(gpu.library().cudaLaunchHostFunc(stream, replay, key))
