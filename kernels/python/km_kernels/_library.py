"""Loads the operators, and hides how PyTorch releases differ in registering things for them."""

from __future__ import annotations

from typing import Any, Callable

import torch

try:
    from . import _C  # noqa: F401
except ImportError as error:
    raise ImportError(
        f"km_kernels could not load its extension in PyTorch {torch.__version__} ({error}). It "
        "must be built against that same release: reinstall it with pip's --no-build-isolation."
    ) from error

ops = torch.ops.km_kernels

# Registrations last only as long as this object.
_library: Any = torch.library.Library("km_kernels", "FRAGMENT")  # type: ignore[no-untyped-call]

# torch.compiler has it from 2.3.
is_compiling: Callable[[], bool] = (
    getattr(torch.compiler, "is_compiling", None) or torch._utils.is_compiling
)


def register_shapes(name: str, function: Callable[..., Any]) -> None:
    """Tells torch.compile and the meta device the shapes and dtypes of an operator's outputs."""
    _library.impl(name, function, "Meta")


def register_backward(name: str, save: Callable[..., None], backward: Callable[..., Any]) -> None:
    """Gives an operator `backward(ctx, *grads)`, prepared by `save(ctx, inputs, output)`."""
    if hasattr(torch.library, "register_autograd"):
        torch.library.register_autograd(
            f"km_kernels::{name}", backward, setup_context=save, lib=_library
        )
        return

    # Before 2.4, the same has to be put together by hand.
    operator = getattr(ops, name).default

    def forward(ctx: Any, *inputs: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            output = operator(*inputs)
        save(ctx, inputs, output)
        return output

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function: Any = type(name, (torch.autograd.Function,), methods)
    _library.impl(name, function.apply, "Autograd")


def refuse_backward(name: str) -> None:
    """Makes differentiating an operator an error, where PyTorch would only warn."""

    def backward(ctx: Any, *grads: Any) -> None:
        raise NotImplementedError(f"km_kernels has no second derivative through {name}")

    register_backward(name, lambda ctx, inputs, output: None, backward)
