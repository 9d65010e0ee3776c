"""Adds Python's stack to the emulated GPU's log after each fault, and after what it lacks.

Each Python of a cell's tests imports this at start-up.
"""

from __future__ import annotations

import atexit
import ctypes
import os
import sys
import threading

LOG = "KERNEL_MATRIX_GPU_LOG"


def append(line: str) -> None:
    if LOG in os.environ:
        log = os.open(os.environ[LOG], os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
        os.write(log, os.fsencode(line + "\n"))
        os.close(log)


def write_stack() -> None:
    """Innermost first. Autograd's threads work for the main thread, which waits for them."""
    frames = sys._current_frames()
    fields = ["python"]
    for thread in dict.fromkeys([threading.get_ident(), threading.main_thread().ident or 0]):
        frame = frames.get(thread)
        while frame:
            if not frame.f_code.co_filename.startswith("<") and frame.f_lineno:
                fields += [os.path.abspath(frame.f_code.co_filename), str(frame.f_lineno)]
            frame = frame.f_back
    append("\t".join(fields))


def observe() -> ctypes.CDLL | None:
    if LOG not in os.environ:
        return None
    try:
        gpu = ctypes.CDLL("libkernel_matrix_gpu.so")
    except OSError:
        return None
    gpu.km_observe(CALLBACK)
    # A library's destructor may have a fault once Python has gone.
    atexit.register(gpu.km_observe, None)
    return gpu


CALLBACK = ctypes.CFUNCTYPE(None)(write_stack)
GPU = observe()
