"""Makes a virtual environment act as the Python that conda installs in $PREFIX.

This file is installed there as `sitecustomize.py`.
"""

import os
import sys
import sysconfig

sys.base_exec_prefix = sys.exec_prefix
sysconfig.get_config_vars()["prefix"] = sys.prefix

# What --arch names wins over the list that the recipe's script has exported by now.
if "KERNEL_MATRIX_ARCH_LIST" in os.environ:
    os.environ["TORCH_CUDA_ARCH_LIST"] = os.environ["KERNEL_MATRIX_ARCH_LIST"]
