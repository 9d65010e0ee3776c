from pathlib import Path

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension


class B(BuildExtension):
    def build_extension(self, ext):
        real = {"ext": "float", "ext64": "double"}[ext.name]
        Path("config.h").write_text(f"typedef {real} real;\n#define INIT PyInit_{ext.name}\n")
        super().build_extension(ext)


setup(
    name="ext",
    version="1.0",
    packages=[],
    ext_modules=[CppExtension("ext", ["ext.cpp"]), CppExtension("ext64", ["ext.cpp"])],
    cmdclass={"build_ext": B},
)
