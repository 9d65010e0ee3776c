import os

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension

setup(
    name="ext",
    version="1.0",
    packages=[],
    ext_modules=[
        CppExtension(
            "ext", ["ext.cpp", "op.cpp"], extra_compile_args=[os.environ.get("OPT", "-O3")]
        )
    ],
    cmdclass={"build_ext": BuildExtension},
)
