"""Random numbers that follow a CUDA generator's seed and offset."""

from __future__ import annotations

import hashlib

import torch

# Philox yields four numbers at a time, and PyTorch keeps its offset a multiple of that.
OFFSET_STEP = 4


def cuda_generator(given: torch.Generator | None, device: torch.device) -> torch.Generator:
    if given is None:
        torch.cuda.init()  # type: ignore[no-untyped-call]
        return torch.cuda.default_generators[device.index]
    if given.device.type != "cuda":
        found = given.device.type
        raise RuntimeError(f"Expected a 'cuda' device type for generator but found '{found}'")
    return given


def draw(generator: torch.Generator) -> torch.Generator:
    """A CPU generator for one operator. The CUDA generator moves on, as after a kernel."""
    offset = generator.get_offset()
    generator.set_offset(offset + OFFSET_STEP)
    digest = hashlib.sha256(f"{generator.initial_seed()} {offset}".encode()).digest()
    return torch.Generator("cpu").manual_seed(int.from_bytes(digest[:7], "little"))
