"""Deformable attention, Sinkhorn and normalize for PyTorch, on the CPU, CUDA and ROCm."""

from ._deform_attn import deform_attn, ms_deform_attn_backward, ms_deform_attn_forward
from ._normalize import normalize, normalize_uint8
from ._sinkhorn import Sinkhorn, SinkhornResult, grid_cost, sinkhorn

__all__ = [
    "Sinkhorn",
    "SinkhornResult",
    "deform_attn",
    "grid_cost",
    "ms_deform_attn_backward",
    "ms_deform_attn_forward",
    "normalize",
    "normalize_uint8",
    "sinkhorn",
]
