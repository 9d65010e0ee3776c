import ctypes
import importlib
from pathlib import Path

for name in ("core", "ops_cpu"):
    (file,) = Path(__file__).parent.glob(f"{name}.*.so")
    ctypes.CDLL(str(file), ctypes.RTLD_GLOBAL)
importlib.import_module("good._C")
