import torch

from . import _C  # noqa: F401

square = torch.ops.squares.square
