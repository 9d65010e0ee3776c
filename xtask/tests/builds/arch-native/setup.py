import torch
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

flag = "--offload-arch=native" if torch.version.hip else "-arch=native"
setup(
    name="k",
    ext_modules=[
        CUDAExtension("k", ["m.cpp", "k.cu"], extra_compile_args={"cxx": [], "nvcc": [flag]})
    ],
    cmdclass={"build_ext": BuildExtension},
)
