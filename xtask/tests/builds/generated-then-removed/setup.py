import os
import shutil

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension

shutil.copy("ext.cpp.in", "ext_gen.cpp")
setup(
    name="ext",
    version="1.0",
    packages=[],
    ext_modules=[CppExtension("ext", ["ext_gen.cpp"])],
    cmdclass={"build_ext": BuildExtension},
)
os.remove("ext_gen.cpp")
