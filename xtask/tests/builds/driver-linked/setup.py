from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    name="ext",
    version="1.0",
    packages=[],
    ext_modules=[CUDAExtension("ext", ["ext.cpp"], libraries=["cuda"])],
    cmdclass={"build_ext": BuildExtension},
)
