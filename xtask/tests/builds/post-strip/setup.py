import subprocess

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension


class B(BuildExtension):
    def run(self):
        super().run()
        for f in self.get_outputs():
            subprocess.check_call(["strip", "-x", f])


setup(
    name="ext",
    version="1.0",
    packages=[],
    ext_modules=[CppExtension("ext", ["ext.cpp"])],
    cmdclass={"build_ext": B},
)
