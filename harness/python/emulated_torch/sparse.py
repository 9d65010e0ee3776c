"""Sparse tensors, as the dense tensors that they are made of."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

aten: Any = torch.ops.aten


def parts(tensor: Tensor) -> list[Tensor]:
    """The indices, and last the values."""
    if tensor.layout == torch.sparse_coo:
        return [tensor._indices(), tensor._values()]
    if tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        return [tensor.crow_indices(), tensor.col_indices(), tensor.values()]
    return [tensor.ccol_indices(), tensor.row_indices(), tensor.values()]


def map_parts(function: Callable[[Tensor], Tensor], tensor: Tensor) -> Tensor:
    moved = [function(part) for part in parts(tensor)]
    options = {"dtype": tensor.dtype, "layout": tensor.layout, "device": moved[0].device}
    is_coo = tensor.layout == torch.sparse_coo
    make = aten._sparse_coo_tensor_unsafe if is_coo else aten._sparse_compressed_tensor_unsafe
    result: Tensor = make(*moved, tensor.shape, **options)
    return result._coalesced_(tensor.is_coalesced()) if is_coo else result


def assign(tensor: Tensor, source: Tensor) -> None:
    """Keeps the values where they are if it can, since others may view them."""
    *indices, values = parts(tensor)
    *new_indices, new_values = parts(source)
    has_same_shape = tensor.shape == source.shape and values.shape == new_values.shape
    if has_same_shape and all(map(torch.equal, indices, new_indices)):
        values.copy_(new_values)
        if tensor.layout == torch.sparse_coo:
            tensor._coalesced_(source.is_coalesced())
        return
    if tensor.layout == torch.sparse_coo:
        tensor.sparse_resize_and_clear_(source.shape, source.sparse_dim(), source.dense_dim())
    else:
        tensor.resize_as_sparse_(source)
    tensor.copy_(source)
