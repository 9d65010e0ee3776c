"""CUDA kernels that the CPU lacks, or that mean more than the CPU's, written for CPU tensors.

The parameters have the names of the operators' schemas.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Generator, Tensor

aten: Any = torch.ops.aten


class Equivalent(NamedTuple):
    function: Callable[..., Any]
    replaces_cpu_kernel: bool


EQUIVALENTS: dict[str, Equivalent] = {}


def equivalent(*names: str, replaces_cpu_kernel: bool = False) -> Callable[[Any], None]:
    def add(function: Any) -> None:
        EQUIVALENTS.update(dict.fromkeys(names, Equivalent(function, replaces_cpu_kernel)))

    return add


def keep_mask(like: Tensor, p: float, generator: Generator) -> Tensor:
    return torch.empty_like(like, dtype=torch.bool).bernoulli_(p, generator=generator)


@equivalent("native_dropout", replaces_cpu_kernel=True)
def native_dropout(input: Tensor, p: float, train: bool | None, generator: Generator) -> Any:
    if train is False:
        return input.clone(), torch.ones_like(input, dtype=torch.bool)
    mask = keep_mask(input, 1 - p, generator)
    return input * mask * (0.0 if p == 1 else 1 / (1 - p)), mask


@equivalent("_fused_dropout")
def fused_dropout(self: Tensor, p: float, generator: Generator) -> Any:
    mask = keep_mask(self, p, generator)
    return self * mask / p, mask.to(torch.uint8)


@equivalent("_masked_scale")
def masked_scale(self: Tensor, mask: Tensor, scale: float) -> Any:
    return self * mask * scale


def add_softmax(name: str) -> None:
    """On a card these can take half precision to float32, and back."""

    @equivalent(name, replaces_cpu_kernel=True)
    def forward(self: Tensor, dim: int, half_to_float: bool) -> Any:
        return getattr(aten, name)(self.float() if half_to_float else self, dim, False)

    @equivalent(f"{name}_backward_data", replaces_cpu_kernel=True)
    def backward(grad_output: Tensor, output: Tensor, dim: int, input_dtype: torch.dtype) -> Any:
        function, dtype = getattr(aten, f"{name}_backward_data"), grad_output.dtype
        return function(grad_output, output.to(dtype), dim, dtype).to(input_dtype)


add_softmax("_softmax")
add_softmax("_log_softmax")


def add_product_with_out_dtype(name: str) -> None:
    @equivalent(f"{name}.dtype", f"{name}.dtype_out")
    def product(out_dtype: torch.dtype, out: Tensor | None = None, **arguments: Any) -> Any:
        factor = list(filter(torch.is_tensor, arguments.values()))[-1]
        wide = torch.promote_types(factor.dtype, torch.float32)
        if out_dtype not in (factor.dtype, wide):
            raise RuntimeError("out_dtype must be the same as input dtype or fp32 for fp16/bf16")
        arguments = {
            name: value.to(wide) if torch.is_tensor(value) else value
            for name, value in arguments.items()
        }
        operands = [
            arguments.pop(name) for name in list(arguments) if name not in ("alpha", "beta")
        ]
        result = getattr(torch, name)(*operands, **arguments).to(out_dtype)
        return result if out is None else out.resize_(result.shape).copy_(result)


for product_name in ("mm", "bmm", "addmm", "baddbmm"):
    add_product_with_out_dtype(product_name)


@equivalent("_int_mm", "_int_mm.out")
def int_mm(self: Tensor, mat2: Tensor, out: Tensor | None = None) -> Any:
    return torch.mm(self.int(), mat2.int(), out=out)


@equivalent("histc", replaces_cpu_kernel=True)
def histc(self: Tensor, **options: Any) -> Any:
    """A card counts integers too."""
    if self.is_floating_point() or self.is_complex() or self.dtype == torch.bool:
        return torch.histc(self, **options)
    return torch.histc(self.double(), **options).to(self.dtype)


@equivalent("cudnn_batch_norm")
def cudnn_batch_norm(**arguments: Any) -> Any:
    reserve = torch.empty(0, dtype=torch.uint8, device="cpu")
    return *aten.native_batch_norm(*arguments.values()), reserve


@equivalent("cudnn_batch_norm_backward")
def cudnn_batch_norm_backward(input: Tensor, grad_output: Tensor, **arguments: Any) -> Any:
    *statistics, epsilon, _reserve = arguments.values()
    every = [True] * 3
    return aten.native_batch_norm_backward(grad_output, input, *statistics, True, epsilon, every)


@equivalent("_fused_rms_norm_backward")
def rms_norm_backward(
    grad_out: Tensor,
    input: Tensor,
    normalized_shape: list[int],
    rstd: Tensor,
    weight: Tensor | None,
    output_mask: list[bool],
) -> Any:
    outer = input.dim() - len(normalized_shape)
    wide = torch.promote_types(input.dtype, torch.float32)
    rstd = rstd.reshape(*input.shape[:outer], *[1] * len(normalized_shape))
    normalized, gradient = input.to(wide) * rstd, grad_out.to(wide)
    scaled = gradient if weight is None else gradient * weight
    mean = (scaled * normalized).mean(list(range(outer, input.dim())), keepdim=True)
    of_input = ((scaled - normalized * mean) * rstd).to(input.dtype) if output_mask[0] else None
    if weight is None or not output_mask[1]:
        return of_input, None
    return of_input, (gradient * normalized).sum_to_size(normalized_shape).to(weight.dtype)


def biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    return gates if bias is None else gates + bias


@equivalent("_thnn_fused_lstm_cell")
def lstm_cell(
    input_gates: Tensor,
    hidden_gates: Tensor,
    cx: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> Any:
    i, f, g, o = (biased(input_gates, input_bias) + biased(hidden_gates, hidden_bias)).chunk(4, 1)
    i, f, g, o = i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()
    cy = f * cx + i * g
    return o * cy.tanh(), cy, torch.cat([i, f, g, o], 1)


@equivalent("_thnn_fused_lstm_cell_backward_impl")
def lstm_cell_backward(
    grad_hy: Tensor | None,
    grad_cy: Tensor | None,
    cx: Tensor,
    cy: Tensor,
    workspace: Tensor,
    has_bias: bool,
) -> Any:
    i, f, g, o = workspace.chunk(4, 1)
    of_hy = torch.zeros_like(cy) if grad_hy is None else grad_hy
    of_cy = biased(aten.tanh_backward(of_hy * o, cy.tanh()), grad_cy)
    of_gates = [
        aten.sigmoid_backward(of_cy * g, i),
        aten.sigmoid_backward(of_cy * cx, f),
        aten.tanh_backward(of_cy * i, g),
        aten.sigmoid_backward(of_hy * cy.tanh(), o),
    ]
    gates = torch.cat(of_gates, 1)
    return gates, of_cy * f, gates.sum(0) if has_bias else None


@equivalent("_thnn_fused_gru_cell")
def gru_cell(
    input_gates: Tensor,
    hidden_gates: Tensor,
    hx: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> Any:
    input_r, input_z, input_n = biased(input_gates, input_bias).chunk(3, 1)
    hidden_r, hidden_z, hidden_n = biased(hidden_gates, hidden_bias).chunk(3, 1)
    r, z = (input_r + hidden_r).sigmoid(), (input_z + hidden_z).sigmoid()
    n = (input_n + r * hidden_n).tanh()
    return n + z * (hx - n), torch.cat([r, z, n, hx, hidden_n], 1)


@equivalent("_thnn_fused_gru_cell_backward")
def gru_cell_backward(grad_hy: Tensor, workspace: Tensor, has_bias: bool) -> Any:
    r, z, n, hx, hidden_n = workspace.chunk(5, 1)
    of_z = aten.sigmoid_backward(grad_hy * (hx - n), z)
    of_n = aten.tanh_backward(grad_hy * (1 - z), n)
    of_r = aten.sigmoid_backward(of_n * hidden_n, r)
    gates = torch.cat([of_r, of_z, of_n], 1), torch.cat([of_r, of_z, of_n * r], 1)
    return *gates, grad_hy * z, *[one.sum(0) if has_bias else None for one in gates]


# The CPU has the rest since PyTorch 2.4.


@equivalent("_amp_foreach_non_finite_check_and_unscale_")
def check_and_unscale(self: list[Tensor], found_inf: Tensor, inv_scale: Tensor) -> None:
    for gradient in self:
        if not gradient.isfinite().all():
            found_inf.fill_(1)
        gradient.copy_(gradient.double() * inv_scale.item())


@equivalent("_amp_update_scale_")
def update_scale(
    self: Tensor,
    growth_tracker: Tensor,
    found_inf: Tensor,
    scale_growth_factor: float,
    scale_backoff_factor: float,
    growth_interval: int,
) -> Any:
    if found_inf.item():
        self.mul_(scale_backoff_factor)
        growth_tracker.zero_()
    elif growth_tracker.add_(1).item() == growth_interval:
        if (self * scale_growth_factor).isfinite().all():
            self.mul_(scale_growth_factor)
        growth_tracker.zero_()
    return self


def add_fused_adam(name: str, decouples_decay: bool) -> None:
    @equivalent(name, f"{name}.tensor_lr")
    def step(self: list[Tensor], beta1: float, beta2: float, **options: Any) -> None:
        if options.get("found_inf") is not None and options["found_inf"].item() == 1:
            return
        rate, decay = float(options["lr"]), options["weight_decay"]
        for index, parameter in enumerate(self):
            lists = ("grads", "exp_avgs", "exp_avg_sqs", "state_steps")
            gradient, mean, square, steps = (options[name][index] for name in lists)
            if options.get("grad_scale") is not None:
                gradient.div_(options["grad_scale"].item())
            gradient = -gradient if options["maximize"] else gradient
            if decouples_decay:
                parameter.mul_(1 - rate * decay)
            elif decay:
                gradient = gradient + decay * parameter
            mean.lerp_(gradient, 1 - beta1)
            square.lerp_(gradient * gradient, 1 - beta2)
            if options["amsgrad"]:
                largest = options["max_exp_avg_sqs"][index]
                square = torch.maximum(largest, square, out=largest)
            divisor = square.sqrt() / math.sqrt(1 - beta2 ** steps.item()) + options["eps"]
            parameter.addcdiv_(mean, divisor, value=-rate / (1 - beta1 ** steps.item()))


add_fused_adam("_fused_adam_", decouples_decay=False)
add_fused_adam("_fused_adamw_", decouples_decay=True)
