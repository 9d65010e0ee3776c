from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    name="no-kernel-image",
    ext_modules=[
        CUDAExtension(
            "no_kernel_image",
            ["negate.cu"],
            extra_compile_args={
                "nvcc": [
                    "-gencode=arch=compute_80,code=sm_80",
                    "-gencode=arch=compute_90,code=sm_90",
                ]
            },
        )
    ],
    cmdclass={"build_ext": BuildExtension},
)
