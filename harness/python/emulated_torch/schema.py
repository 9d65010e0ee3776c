"""What PyTorch's dispatcher knows of an operator."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .memory import tensors_in

C: Any = torch._C
Arguments = dict[str, Any]

# Arguments that these write, though their schemas do not say so.
UNDECLARED_OUTPUTS = {
    "native_batch_norm": ["running_mean", "running_var"],
    "batch_norm_update_stats": ["running_mean", "running_var"],
    "cudnn_batch_norm": ["running_mean", "running_var"],
    "rrelu_with_noise": ["noise"],
    "rrelu_with_noise_": ["noise"],
}


class Schema:
    def __init__(self, full_name: str) -> None:
        """`full_name` is such as `add_.Tensor`."""
        self.full_name = full_name
        self.name, _, overload = full_name.partition(".")
        # The same for the functional, the in-place and the `out=` form.
        self.family = self.name.rstrip("_")
        found = C._get_operation_overload(f"aten::{self.name}", overload)
        self.call, self.call_kernel_of, self.tags = found
        arguments = C._get_schema(f"aten::{self.name}", overload).arguments
        types = {argument.name: str(argument.type) for argument in arguments}
        self.parameters = list(types)
        self.tensors = [name for name, kind in types.items() if "Tensor" in kind]
        self.outputs = [
            argument.name
            for argument in arguments
            if (argument.alias_info and argument.alias_info.is_write)
            or argument.name in UNDECLARED_OUTPUTS.get(self.name, [])
        ]
        self.takes_numbers: bool = C._should_allow_numbers_as_tensors(self.name)

    def bind(self, positional: tuple[Any, ...], named: Arguments) -> Arguments:
        arguments = dict(zip(self.parameters, positional, strict=False), **named)
        if not self.takes_numbers:
            for name in self.tensors:
                if isinstance(arguments.get(name), (int, float, complex)):
                    arguments[name] = self.number_as_tensor(arguments[name], arguments)
        return arguments

    def number_as_tensor(self, number: Any, arguments: Arguments) -> Tensor:
        """Python is given the 2 of `x % 2` as a number, and cannot pass it on as one."""
        other = tensors_in([arguments.get(name) for name in self.tensors])[0]
        exact = {bool: torch.bool, int: torch.int64, float: torch.float64}
        dtype = exact.get(type(number), torch.complex128)
        tensor = torch.scalar_tensor(number, dtype=dtype, device="cpu")
        return tensor.to(torch.result_type(other, number))

    def outputs_in(self, arguments: Arguments) -> list[Tensor]:
        return tensors_in([arguments.get(name) for name in self.outputs]) if self.outputs else []
