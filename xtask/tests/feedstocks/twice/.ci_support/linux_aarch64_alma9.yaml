c_compiler:
- gcc
c_compiler_version:
- '12'
c_stdlib:
- sysroot
c_stdlib_version:
- '2.28'
cuda_compiler:
- cuda-nvcc
cuda_compiler_version:
- '12.9'
cxx_compiler:
- gxx
cxx_compiler_version:
- '12'
docker_image:
- example.com/anvil:alma9
pin_run_as_build:
  python:
    min_pin: x.x
    max_pin: x.x
python:
- 3.12.* *_cpython
pytorch:
- '2.5'
target_platform:
- linux-aarch64
zip_keys:
- - c_compiler_version
  - cxx_compiler_version
  - cuda_compiler_version
