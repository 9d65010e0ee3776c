import os

from setuptools import Extension, setup

cuda = os.environ.get("FORCE_CUDA") == "1"
fill = Extension(
    "fill",
    ["fill.cpp"],
    extra_compile_args=["-DEDITED=0", f"-DCUDA={int(cuda)}", os.environ["FILL_FLAGS"]],
    libraries=["cudart"] if cuda else [],
)
setup(name="fill", ext_modules=[fill])
