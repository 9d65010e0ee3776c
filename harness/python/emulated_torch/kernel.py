"""The CUDA kernel of an operator: its CPU kernel, on views of the device's memory."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import generators, gpu, graphs, memory, refusals
from .memory import Views, map_tensors, tensors_in
from .precision import Precision
from .schema import Arguments, Schema

# The CPU's errors where a card gives a result, or may.
ONLY_ON_CPU = re.compile(
    r"ZeroDivisionError|with arguments from the '\w*CPU' backend|with(out)? MKL"
    r"|DefaultCPUAllocator"
    r"|nansum .*complex inputs|not (supported|implemented) on (the )?CPU"
    r"|not implemented for '(Float[48]|UInt\d)|(abs_cpu|trace). not implemented for 'Bool'"
)


class Kernel:
    def __init__(self, schema: Schema, function: Callable[..., Any] | None = None) -> None:
        self.schema = schema
        self.compute = Precision(schema, function or schema.call)
        self.is_random = "generator" in schema.parameters or schema.name == "native_dropout"
        self.may_wait = graphs.may_wait_for_device(schema)

    def __call__(self, arguments: Arguments) -> Any:
        device = refusals.common_device(self.schema, arguments)
        refusals.check_types(self.schema, arguments)
        if "device" in arguments:
            arguments["device"] = memory.CPU
        if self.is_random:
            arguments["generator"] = generators.cuda_generator(arguments.get("generator"), device)
        if self.may_wait and graphs.waits_for_device(self.schema, arguments):
            torch.cuda.current_stream(device).synchronize()
        if graphs.is_capturing():
            return self.capture(arguments, device)
        views, results = self.run(arguments)

        def on_device(result: Tensor) -> Tensor:
            original = views.originals.get(result._cdata)
            if original is not None and self.schema.outputs:
                return original
            return memory.to_device(result, device)

        return map_tensors(on_device, results)

    def run(self, arguments: Arguments) -> tuple[Views, Any]:
        """Writes the outputs that are arguments, and returns the others as CPU tensors."""
        if self.is_random:
            arguments = {**arguments, "generator": generators.draw(arguments["generator"])}
        views, outputs = Views(), self.schema.outputs_in(arguments)
        try:
            results = self.compute(self.viewed(views.of, arguments))
        except RuntimeError as error:
            if ONLY_ON_CPU.search(str(error)):
                reason = str(error).splitlines()[0].partition(". ")[0]
                gpu.not_emulated(f"aten::{self.schema.full_name} ({reason})")
            if "not resizable" not in str(error):
                raise
            views = Views()
            for output in outputs:
                views.make_resizable(output)
            results = self.compute(self.viewed(views.of, arguments))
        for output in outputs:
            views.write_back(output)
        return views, results

    def viewed(self, view: Callable[[Tensor], Tensor], arguments: Arguments) -> Arguments:
        viewed = dict(arguments)
        for name in self.schema.tensors:
            if name in viewed:
                viewed[name] = map_tensors(view, viewed[name])
        return viewed

    def capture(self, arguments: Arguments, device: torch.device) -> Any:
        """Allocates the results now, and leaves filling them to each replay."""
        placeholders, rehearsed = self.rehearse(arguments)
        for output in self.schema.outputs_in(arguments):
            memory.follow_shape(placeholders.of(output), output)

        def allocate(result: Tensor) -> Tensor:
            graphs.require_dense(result)
            original = placeholders.originals.get(result._cdata)
            if original is not None and self.schema.outputs:
                return original
            return memory.allocate_like(result, device)

        results = map_tensors(allocate, rehearsed)
        addresses = graphs.Addresses()
        recorded = self.viewed(addresses.of, arguments)
        destinations = tensors_in(map_tensors(addresses.of, results))

        def replay() -> None:
            views, computed = self.run(recorded)
            for result, destination in zip(tensors_in(computed), destinations, strict=True):
                if views.originals.get(result._cdata) is not destination:
                    views.of(destination).copy_(result)
                    views.write_back(destination)

        graphs.record(self.schema, replay)
        return results

    def rehearse(self, arguments: Arguments) -> tuple[Views, Any]:
        """Learns the results' shapes from a run on made-up data, since the real is not there yet.

        Zeros are good indices, and ones are good divisors and probabilities.
        """
        if self.is_random:
            arguments = {**arguments, "generator": torch.Generator("cpu")}
        errors = []
        for value in (0, 1):
            placeholders = graphs.Placeholders(value)
            try:
                return placeholders, self.compute(self.viewed(placeholders.of, arguments))
            except (RuntimeError, IndexError) as error:
                errors.append(str(error).partition("\n")[0])
        gpu.not_emulated(f"capturing aten::{self.schema.full_name} ({errors[0]})")
