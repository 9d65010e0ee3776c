from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension


class B(BuildExtension.with_options(no_python_abi_suffix=True)):
    def build_extension(self, ext):
        ext.library_dirs.append(self.build_lib)
        super().build_extension(ext)


setup(
    name="ext",
    version="1.0",
    packages=[],
    ext_modules=[
        CppExtension("libcore", ["core.cpp"]),
        CppExtension(
            "ext", ["ext.cpp"], libraries=["core"], extra_link_args=["-Wl,-rpath,$ORIGIN"]
        ),
    ],
    cmdclass={"build_ext": B},
)
