from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py
from torch.utils.cpp_extension import BuildExtension, CppExtension


class Gen(build_py):
    def run(self):
        Path("version.h").write_text("#define V 1\n")
        super().run()


setup(
    name="ext",
    version="1.0",
    ext_modules=[CppExtension("ext", ["ext.cpp"])],
    cmdclass={"build_ext": BuildExtension, "build_py": Gen},
    packages=["pkg"],
)
