"""What a card refuses, though the CPU's kernel would take it."""

from __future__ import annotations

import functools
import os
import re
from typing import NoReturn

import torch
from torch import Tensor

from .memory import tensors_in
from .schema import Arguments, Schema

# Arguments that are moved to the device, whatever their shape.
MAY_BE_ON_CPU = {
    "index": "indices",
    "_index_put_impl": "indices",
    "bernoulli": "p",
}
# Operators that take only floating point on a card, each with the name in its message.
FLOATING_POINT_ONLY = {
    "mm": "addmm_cuda",
    "addmm": "addmm_cuda",
    "addbmm": "addmm_cuda",
    "_addmm_activation": "addmm_cuda",
    "bmm": "baddbmm_cuda",
    "baddbmm": "baddbmm_cuda",
    "addmv": "addmv_impl_cuda",
    "dot": "dot",
    "vdot": "dot",
    "convolution": "slow_conv2d_cuda",
    "_convolution": "slow_conv2d_cuda",
    "avg_pool2d": "avg_pool2d_out_cuda_frame",
    "avg_pool3d": "avg_pool3d_out_cuda",
    "max_pool2d_with_indices": "max_pool2d_with_indices_out_cuda_frame",
    "max_pool3d_with_indices": "max_pool3d_with_indices_out_frame",
}
WEIGHT_OF_INPUTS_TYPE = ("native_layer_norm", "native_group_norm")


@functools.cache
def unchecked_operators() -> set[str]:
    """Those that leave the check of devices to their kernel, which takes CPU scalars."""
    packages = os.path.dirname(os.path.dirname(os.path.realpath(torch.__file__)))
    path = os.path.join(packages, "torchgen/packaged/ATen/native/native_functions.yaml")
    with open(path, encoding="utf-8") as file:
        entries = file.read().split("\n- func: ")[1:]
    unchecked = re.compile(r"\n  (device_check: NoCheck|device_guard: False)")
    return {entry.partition("(")[0] for entry in entries if unchecked.search(entry)}


def may_be_on_cpu(schema: Schema, name: str, tensor: Tensor) -> bool:
    if name in schema.outputs:
        return False
    if MAY_BE_ON_CPU.get(schema.family) == name:
        return True
    if schema.family in MAY_BE_ON_CPU and name == "self":
        return False
    return tensor.dim() == 0 and schema.full_name in unchecked_operators()


def refuse_devices(schema: Schema, name: str, first: torch.device, other: torch.device) -> NoReturn:
    if name == "self" and MAY_BE_ON_CPU.get(schema.family) == "indices":
        raise RuntimeError(
            f"indices should be either on cpu or on the same device as the indexed tensor ({other})"
        )
    raise RuntimeError(
        "Expected all tensors to be on the same device, but found at least two devices, "
        f"{first} and {other}! (when checking argument {name} of {schema.full_name})"
    )


def common_device(schema: Schema, arguments: Arguments) -> torch.device:
    device, others = None, []
    for name in schema.tensors:
        value = arguments.get(name)
        for tensor in [value] if isinstance(value, Tensor) else tensors_in(value):
            if device is None and tensor.is_cuda:
                device = tensor.device
            elif tensor.device != device:
                others.append((name, tensor))
    device = device or arguments.get("device")
    if device is None:
        # Nothing but its generator can have brought the call here.
        raise RuntimeError("Expected a 'cpu' device type for generator but found 'cuda'")
    for name, tensor in others:
        if not (tensor.is_cpu and may_be_on_cpu(schema, name, tensor)):
            refuse_devices(schema, name, device, tensor.device)
    return device


def type_name(tensor: Tensor) -> str:
    return tensor.type().rpartition(".")[2].replace("Tensor", "")


def check_types(schema: Schema, arguments: Arguments) -> None:
    if schema.family in FLOATING_POINT_ONLY:
        operands = tensors_in([arguments.get(name) for name in schema.tensors[:2]])
        is_integer = not any(one.is_floating_point() or one.is_complex() for one in operands)
        if is_integer and all(one.numel() for one in operands):
            kernel = FLOATING_POINT_ONLY[schema.family]
            raise NotImplementedError(
                f"\"{kernel}\" not implemented for '{type_name(operands[0])}'"
            )
    elif schema.family in WEIGHT_OF_INPUTS_TYPE:
        given, weight = arguments["input"], arguments.get("weight")
        if weight is not None and weight.dtype != given.dtype and given.numel():
            expected, found = type_name(given), type_name(weight)
            raise RuntimeError(f"expected scalar type {expected} but found {found}")
