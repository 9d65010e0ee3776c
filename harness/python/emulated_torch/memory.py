"""CPU tensors over the device's memory, and the way back."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import gpu, sparse

C: Any = torch._C
CPU = torch.device("cpu")


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    if isinstance(value, Tensor):
        return function(value)
    if isinstance(value, (list, tuple)):
        return [map_tensors(function, item) for item in value]
    return value


def tensors_in(value: Any) -> list[Tensor]:
    found: list[Tensor] = []
    map_tensors(found.append, value)
    return found


def span(tensor: Tensor) -> int:
    """The bytes from the first element to the end of the last."""
    if tensor.is_contiguous():
        return tensor.numel() * tensor.element_size()
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    last = sum((size - 1) * stride for size, stride in steps)
    return (last + 1) * tensor.element_size()


def with_flags_of(like: Tensor, tensor: Tensor) -> Tensor:
    if like.is_conj():
        C._set_conj(tensor, True)
    if like.is_neg():
        C._set_neg(tensor, True)
    return tensor


def laid_out_as(like: Tensor, storage: Any, device: torch.device) -> Tensor:
    tensor = torch.empty(0, dtype=like.dtype, device=device)
    tensor.set_(storage, like.storage_offset(), like.shape, like.stride())
    return with_flags_of(like, tensor)


def allocate_like(like: Tensor, device: torch.device) -> Tensor:
    empty = torch.empty_strided(like.shape, like.stride(), dtype=like.dtype, device=device)
    return with_flags_of(like, empty)


def mark_written(tensor: Tensor) -> None:
    if tensor.numel():
        gpu.library().km_written(tensor.data_ptr(), span(tensor))


def upload(source: Tensor, destination: Tensor) -> Tensor:
    """Copies to a CUDA tensor of the same type, shape and strides."""
    size, address = span(source), destination.data_ptr()
    if size:
        ctypes.memmove(gpu.host_address(address, size), source.data_ptr(), size)
        mark_written(destination)
    return destination


def to_device(result: Tensor, device: torch.device) -> Tensor:
    if result.is_quantized or result.is_nested:
        gpu.not_emulated(f"a {'nested' if result.is_nested else 'quantized'} CUDA tensor")
    if result.layout != torch.strided:
        return sparse.map_parts(lambda part: to_device(part, device), result)
    return upload(result, allocate_like(result, device))


def follow_shape(view: Tensor, tensor: Tensor) -> None:
    """Resizes an output as the CPU's kernel resized its view."""
    if view.shape != tensor.shape or view.stride() != tensor.stride():
        storage = tensor.untyped_storage()
        tensor.set_(storage, tensor.storage_offset(), view.shape, view.stride())


class Views:
    """The views of one call. They share identity and storage as their tensors do, since PyTorch's
    checks for overlap go by those."""

    def __init__(self) -> None:
        self.storages: dict[int, Any] = {}
        self.views: dict[int, Tensor] = {}
        self.originals: dict[int, Tensor] = {}
        # Where the host reaches each storage that is viewed in place.
        self.addresses: dict[int, int] = {}

    def host_storage(self, storage: Any) -> Any:
        size = storage.nbytes()
        if not size:
            return torch.empty(0, device=CPU).untyped_storage()
        address = self.addresses[storage._cdata] = gpu.host_address(storage.data_ptr(), size)
        return C._construct_storage_from_data_pointer(address, CPU, size)

    def of(self, tensor: Tensor) -> Tensor:
        view = self.views.get(tensor._cdata)
        if view is not None:
            return view
        if not tensor.is_cuda:
            return tensor
        if tensor.layout == torch.strided:
            storage: Any = tensor.untyped_storage()
            if not storage.nbytes() and tensor.numel():
                gpu.illegal_access(span(tensor))
            if storage._cdata not in self.storages:
                self.storages[storage._cdata] = self.host_storage(storage)
            view = laid_out_as(tensor, self.storages[storage._cdata], CPU)
        else:
            view = sparse.map_parts(lambda part: Views().of(part).clone(), tensor)
        self.views[tensor._cdata], self.originals[view._cdata] = view, tensor
        return view

    def make_resizable(self, output: Tensor) -> None:
        """Has an output viewed in a copy of its storage, which can grow."""
        if output.layout == torch.strided:
            storage: Any = output.untyped_storage()
            self.storages[storage._cdata] = Views().host_storage(storage).clone()

    def write_back(self, output: Tensor) -> None:
        view = self.views[output._cdata]
        if output.layout != torch.strided:
            sparse.assign(output, to_device(view, output.device))
            return
        follow_shape(view, output)
        storage: Any = output.untyped_storage()
        if view.untyped_storage().data_ptr() != self.addresses.get(storage._cdata):
            Views().of(output).copy_(view)
        mark_written(output)
