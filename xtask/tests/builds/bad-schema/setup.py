from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension

setup(
    name="ext",
    version="1.0",
    packages=[],
    ext_modules=[CppExtension("ext", ["ext.cpp"])],
    cmdclass={"build_ext": BuildExtension},
)
