import os
import subprocess

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension

# Stands for a prebuilt library.
subprocess.check_call(
    [os.environ.get("CC", "gcc").split()[0], "-shared", "-fPIC", "lib/foo.c", "-o", "lib/libfoo.so"]
)
setup(
    name="ext",
    version="1.0",
    packages=[],
    ext_modules=[
        CppExtension("ext", ["ext.cpp"], library_dirs=[os.path.abspath("lib")], libraries=["foo"])
    ],
    cmdclass={"build_ext": BuildExtension},
)
