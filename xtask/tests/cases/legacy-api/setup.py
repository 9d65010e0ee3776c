from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    name="legacy-api",
    ext_modules=[CUDAExtension("legacy_api", ["scale.cpp"])],
    cmdclass={"build_ext": BuildExtension},
)
