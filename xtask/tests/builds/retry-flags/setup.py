from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension


class B(BuildExtension):
    def build_extension(self, ext):
        plain = list(ext.extra_compile_args)
        try:
            ext.extra_compile_args = [
                *plain,
                "-mcpu=apple-m1",
                "-Xpreprocessor",
                "-fopenmp",
                "-stdlib=libc++",
            ]
            super().build_extension(ext)
        except Exception:
            ext.extra_compile_args = plain
            super().build_extension(ext)


setup(
    name="ext",
    version="1.0",
    packages=[],
    ext_modules=[CppExtension("ext", ["ext.cpp"])],
    cmdclass={"build_ext": B},
)
