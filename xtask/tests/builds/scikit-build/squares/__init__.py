import torch

from . import _C as _C

square = torch.ops.squares.square
