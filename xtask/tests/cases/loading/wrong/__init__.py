from . import _C

forward = _C.forward
