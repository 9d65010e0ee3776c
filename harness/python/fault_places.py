"""Adds Python's stack to the emulated GPU's log after each fault, and after what it lacks. It also
keeps that GPU and its log within reach of a child that is given an environment of its own.

Each Python of a cell's tests imports this at start-up.
"""

from __future__ import annotations

import atexit
import ctypes
import functools
import os
import subprocess
import sys
import threading
from typing import Any

LOG = "KERNEL_MATRIX_GPU_LOG"
LIBRARY = "KERNEL_MATRIX_GPU"
STARTS = ("KERNEL_MATRIX_", "LD_LIBRARY_PATH", "LD_PRELOAD", "PYTORCH_NO_CUDA_MEMORY_CACHING")
# What a real machine needs no variable for. A test may clear `os.environ`.
VARIABLES = {name: value for name, value in os.environ.items() if name.startswith(STARTS)}
POSITION_OF_ENV = 12


def log_to(file: str) -> None:
    os.environ[LOG] = VARIABLES[LOG] = file
    if GPU:
        GPU.km_remember_log()


def append(line: str) -> None:
    file = os.environ.get(LOG) or VARIABLES.get(LOG)
    if file:
        log = os.open(file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
        os.write(log, os.fsencode(line + "\n"))
        os.close(log)


def pass_variables_on() -> None:
    popen: Any = subprocess.Popen
    start = popen.__init__

    @functools.wraps(start)
    def start_with_variables(*positional: Any, **named: Any) -> None:
        given = os.environ if named.get("env") is None else named["env"]
        if LIBRARY not in given and len(positional) < POSITION_OF_ENV:
            named["env"] = {**VARIABLES, **given}
        start(*positional, **named)

    popen.__init__ = start_with_variables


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
if GPU:
    pass_variables_on()
