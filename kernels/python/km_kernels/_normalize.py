"""Normalisation of images, channel by channel."""

from __future__ import annotations

from typing import Any, Literal, Sequence, Union

import torch
from torch import Tensor

from ._library import is_compiling, ops, register_backward, register_shapes

Statistic = Union[float, Sequence[float], Tensor]


def normalize(
    images: Tensor,
    mean: Statistic,
    std: Statistic,
    inplace: bool = False,
    *,
    layout: Literal["NCHW", "NHWC"] = "NCHW",
) -> Tensor:
    """Returns `(images - mean[c]) / std[c]`, computed in float32. Differentiable in `images`.

    Args:
        images: (..., C, H, W), or (..., H, W, C) for NHWC, in float32, float16 or bfloat16.
        mean: One value, or one for each channel. A tensor is read back to the host on every call,
            so prefer plain numbers.
        std: Likewise. No value may be zero.
        inplace: Write the result into `images`, and return that.
        layout: The order of the last three axes, whatever the strides are.
    """
    if layout not in ("NCHW", "NHWC"):
        raise ValueError(f"normalize: layout must be 'NCHW' or 'NHWC', not {layout!r}")
    arguments = (images, _floats("mean", mean), _floats("std", std), layout == "NHWC")
    # Autograd and the compiler both understand copy_, and neither can see into normalize_.
    if inplace and not (is_compiling() or (images.requires_grad and torch.is_grad_enabled())):
        ops.normalize_(*arguments)
        return images
    output: Tensor = ops.normalize(*arguments)
    return images.copy_(output) if inplace else output


def normalize_uint8(
    images: Tensor, mean: Statistic, std: Statistic, dtype: torch.dtype = torch.float32
) -> Tensor:
    """Turns uint8 (..., H, W, C) into `(images / 255 - mean[c]) / std[c]` as (..., C, H, W).

    `mean` and `std` are as for `normalize`, and `dtype` is float32, float16 or bfloat16.
    """
    output: Tensor = ops.normalize_u8(images, _floats("mean", mean), _floats("std", std), dtype)
    return output


def _floats(name: str, statistic: Statistic) -> list[float]:
    if isinstance(statistic, (int, float)):
        return [float(statistic)]
    if isinstance(statistic, (list, tuple)):
        return [float(value) for value in statistic]
    tensor = torch.as_tensor(statistic)
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(f"normalize: {name} gets no gradient; detach it")
    if tensor.squeeze().dim() > 1:
        raise ValueError(
            f"normalize: {name} must hold one value, or one for each channel, "
            f"but has shape {list(tensor.shape)}"
        )
    return [float(value) for value in tensor.flatten().tolist()]


def _output_shape(images: Tensor, mean: list[float], std: list[float], nhwc: bool) -> Tensor:
    return images.new_empty(images.shape)


def _fused_shape(images: Tensor, mean: list[float], std: list[float], dtype: torch.dtype) -> Tensor:
    *leading, height, width, channels = images.shape
    return images.new_empty((*leading, channels, height, width), dtype=dtype)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, _, ctx.std, ctx.nhwc = inputs


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return ops.normalize(grad, [0.0], ctx.std, ctx.nhwc), None, None, None


register_shapes("normalize", _output_shape)
register_shapes("normalize_", lambda images, mean, std, nhwc: None)
register_shapes("normalize_u8", _fused_shape)
register_backward("normalize", _save, _backward)
