import sys

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension

src = ["ext.cpp"] + (["release.cpp"] if {"bdist_wheel", "install"} & set(sys.argv) else [])
setup(
    name="ext",
    version="1.0",
    packages=[],
    ext_modules=[CppExtension("ext", src)],
    cmdclass={"build_ext": BuildExtension},
)
