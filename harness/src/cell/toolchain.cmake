# The system of a cell is its compiler's sysroot. Programs such as git are still found on PATH.
get_filename_component(KERNEL_MATRIX_CMAKE "${CMAKE_ROOT}/../.." ABSOLUTE)
set(CMAKE_SYSTEM_IGNORE_PREFIX_PATH
  / /usr /usr/local /usr/X11R6 /usr/pkg /opt /opt/local "${KERNEL_MATRIX_CMAKE}")
file(GLOB KERNEL_MATRIX_FOREIGN
  /usr/include /usr/lib /usr/lib64 /usr/lib/*-linux-gnu /usr/local/include /usr/local/lib
  /usr/local/cuda* /usr/local/cuda*/bin /usr/local/cuda*/include /usr/local/cuda*/lib64
  /opt/cuda /opt/cuda/bin /opt/rocm* /opt/rocm*/bin /opt/rocm*/include /opt/rocm*/lib)
set(CMAKE_SYSTEM_IGNORE_PATH ${KERNEL_MATRIX_FOREIGN})
list(APPEND CMAKE_SYSTEM_INCLUDE_PATH "${KERNEL_MATRIX_SYSROOT}/usr/include")
list(APPEND CMAKE_SYSTEM_LIBRARY_PATH "${KERNEL_MATRIX_SYSROOT}/usr/lib64")

# A distribution's nvcc is on PATH, among the programs that a build does need.
if(NOT KERNEL_MATRIX_HAS_CUDA AND EXISTS /usr/bin/nvcc)
  set(CMAKE_CUDA_COMPILER NOTFOUND CACHE FILEPATH "")
  set(CMAKE_DISABLE_FIND_PACKAGE_CUDA TRUE)
  set(CMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit TRUE)
endif()

if(KERNEL_MATRIX_CPU_TORCH)
  set(Caffe2_DIR "${CMAKE_CURRENT_LIST_DIR}" CACHE PATH "")
endif()
