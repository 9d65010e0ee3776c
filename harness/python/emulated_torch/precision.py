"""Half precision as a card has it: computed in float32, and rounded once."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .memory import map_tensors, tensors_in
from .schema import Arguments, Schema

WIDER = {
    torch.float16: torch.float32,
    torch.bfloat16: torch.float32,
    torch.complex32: torch.complex64,
}
# The CPU's kernels of these round their scalars or their sums, in some releases, or are very slow.
ALWAYS_WIDE = re.compile(
    r"add|sub|mul|div|addc(mul|div)|lerp|(add|badd)?b?mm|addmv|v?dot|_addmm_activation"
    r"|_?convolution(_backward)?|_fft_.*|_thnn_fused_.*|_fused_adamw?"
)
# These keep their statistics in float32, and may have float32 weights.
NORMS = re.compile(r"_?(native_|cudnn_)?(layer|batch)_norm(_legit|_backward|_with_update)?")
# A card has no half precision for these either.
NEVER_WIDE = re.compile(
    r"_?linalg_(?!cross|vector_norm).*|_?cholesky.*|triangular_solve|geqrf|ormqr|igammac?|polar"
    r"|special_(?!i[01]|entr|xlog1py).*|_[cp]dist_.*|nextafter"
)
MISSING_KERNEL = re.compile(
    r"(?i)(not implemented for '?|complex tensor, but got )(Half|BFloat16|ComplexHalf)"
    r"|only support BFloat16"
)


def narrow_type(schema: Schema, arguments: Arguments) -> torch.dtype | None:
    """The half precision type of the call, unless it has none, or mixes floating point types."""
    tensors = tensors_in([arguments.get(name) for name in schema.tensors])
    floating = [one for one in tensors if one.is_floating_point() or one.is_complex()]
    types = {one.dtype for one in floating if one.dim()} or {one.dtype for one in floating}
    if types == {torch.float16, torch.complex32}:
        return torch.float16
    if len(types) != 1 or not types <= WIDER.keys():
        return None
    if any(one.is_complex() and one.dtype not in WIDER for one in floating):
        return None
    return torch.float16 if torch.complex32 in types else types.pop()


def narrowed(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    if tensor.dtype == torch.float32:
        return tensor.to(dtype)
    if tensor.dtype == torch.complex64 and dtype == torch.float16:
        return tensor.to(torch.complex32)
    return tensor


class Precision:
    """Calls a function on CPU tensors."""

    def __init__(self, schema: Schema, function: Callable[..., Any]) -> None:
        self.schema, self.function = schema, function
        self.is_norm = bool(NORMS.fullmatch(schema.family))
        is_exact = "out_dtype" in schema.parameters or "rounding_mode" in schema.parameters
        self.is_always_wide = bool(ALWAYS_WIDE.fullmatch(schema.family)) and not is_exact

    def __call__(self, arguments: Arguments) -> Any:
        if self.is_norm and arguments["input"].dtype in WIDER:
            return self.call_wide(arguments, arguments["input"].dtype)
        if self.is_always_wide and self.has_narrow_operand(arguments):
            dtype = narrow_type(self.schema, arguments)
            if dtype:
                return self.call_wide(arguments, dtype)
        try:
            return self.function(**arguments)
        except RuntimeError as error:
            missing = MISSING_KERNEL.search(str(error))
            if not missing or NEVER_WIDE.fullmatch(self.schema.family):
                raise
        dtype = torch.bfloat16 if missing[2] == "BFloat16" else torch.float16
        return self.call_wide(arguments, dtype)

    def has_narrow_operand(self, arguments: Arguments) -> bool:
        for name in self.schema.tensors:
            if getattr(arguments.get(name), "dtype", None) in WIDER:
                return True
        return False

    def call_wide(self, arguments: Arguments, dtype: torch.dtype) -> Any:
        copies: dict[int, Tensor] = {}

        def widened(tensor: Tensor) -> Tensor:
            if tensor._cdata not in copies:
                copies[tensor._cdata] = tensor.to(WIDER.get(tensor.dtype, tensor.dtype))
            return copies[tensor._cdata]

        wide = {name: map_tensors(widened, value) for name, value in arguments.items()}
        for name in ("dtype", "input_dtype"):
            if wide.get(name) in WIDER:
                wide[name] = WIDER[wide[name]]
        results = self.function(**wide)

        outputs = {}
        for output in self.schema.outputs_in(arguments):
            copy = copies[output._cdata]
            outputs[copy._cdata] = output
            if output.dtype in WIDER:
                if output.shape != copy.shape:
                    output.resize_(copy.shape)
                output.copy_(copy)

        def result(tensor: Tensor, dtype: torch.dtype = dtype) -> Tensor:
            return outputs[tensor._cdata] if tensor._cdata in outputs else narrowed(tensor, dtype)

        if self.is_norm:
            weight = arguments.get("weight")
            is_gradient = self.schema.family.endswith("_backward") and weight is not None
            rest = arguments["weight"].dtype if is_gradient else torch.float32
            first = map_tensors(result, results[:1])
            return first + map_tensors(lambda tensor: result(tensor, rest), results[1:])
        if arguments.get("dtype") in (torch.float32, torch.complex64):
            return map_tensors(lambda tensor: result(tensor, torch.float32), results)
        return map_tensors(result, results)
