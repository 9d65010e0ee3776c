"""Multi-scale deformable attention."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ._library import ops, refuse_backward, register_backward, register_shapes


def deform_attn(
    value: Tensor,
    spatial_shapes: Tensor,
    level_start_index: Tensor,
    sampling_locations: Tensor,
    attention_weights: Tensor,
) -> Tensor:
    """Returns the weighted sums of bilinear samples of `value`, of shape (N, Q, M*D).

    A sample lies at pixel `location * size - 0.5`, and the map is zero outside its edges.
    Differentiable once in `value`, `sampling_locations` and `attention_weights`.

    Args:
        value: (N, S, M, D), in float32, float64, float16 or bfloat16.
        spatial_shapes: (L, 2) int64, each level's (H, W).
        level_start_index: (L) int64, where each level starts along S.
        sampling_locations: (N, Q, M, L, P, 2), as (x, y) with the map covering [0, 1]. In the dtype
            of `value`, or in float32 beside a 16-bit `value`.
        attention_weights: (N, Q, M, L, P), with the same choice of dtype.
    """
    output: Tensor = ops.deform_attn(
        value, spatial_shapes, level_start_index, sampling_locations, attention_weights
    )
    return output


def ms_deform_attn_forward(
    value: Tensor,
    spatial_shapes: Tensor,
    level_start_index: Tensor,
    sampling_loc: Tensor,
    attn_weight: Tensor,
    im2col_step: int = 64,
) -> Tensor:
    """`deform_attn` with GroundingDINO's arguments. `im2col_step` has no effect."""
    return deform_attn(value, spatial_shapes, level_start_index, sampling_loc, attn_weight)


def ms_deform_attn_backward(
    value: Tensor,
    spatial_shapes: Tensor,
    level_start_index: Tensor,
    sampling_loc: Tensor,
    attn_weight: Tensor,
    grad_output: Tensor,
    im2col_step: int = 64,
) -> list[Tensor]:
    """Returns the gradients of `value`, `sampling_loc` and `attn_weight`, as GroundingDINO does.

    `im2col_step` has no effect.
    """
    with torch.no_grad():
        return list(
            ops.deform_attn_backward(
                value, spatial_shapes, level_start_index, sampling_loc, attn_weight, grad_output
            )
        )


def _output_shape(
    value: Tensor, shapes: Tensor, starts: Tensor, locations: Tensor, weights: Tensor
) -> Tensor:
    batch, _, heads, channels = value.shape
    return value.new_empty((batch, locations.shape[1], heads * channels))


def _gradient_shapes(
    value: Tensor, shapes: Tensor, starts: Tensor, locations: Tensor, weights: Tensor, grad: Tensor
) -> tuple[Tensor, ...]:
    return tuple(tensor.new_empty(tensor.shape) for tensor in (value, locations, weights))


def _save(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    grad_value, grad_locations, grad_weights = ops.deform_attn_backward(*ctx.saved_tensors, grad)
    return grad_value, None, None, grad_locations, grad_weights


register_shapes("deform_attn", _output_shape)
register_shapes("deform_attn_backward", _gradient_shapes)
register_backward("deform_attn", _save, _backward)
refuse_backward("deform_attn_backward")
