from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    name="doubling",
    ext_modules=[CUDAExtension("doubling", ["doubling.cu"])],
    cmdclass={"build_ext": BuildExtension},
)
