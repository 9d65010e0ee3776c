# Presents PyTorch's CUDA wheel as its CPU build, which asks for no toolkit and links no CUDA.
if(NOT TARGET torch::cudart)
  # PyTorch looks for a toolkit unless this is there.
  add_library(torch::cudart INTERFACE IMPORTED)
endif()
include("${KERNEL_MATRIX_CPU_TORCH}/share/cmake/Caffe2/Caffe2Config.cmake")
set_property(TARGET torch PROPERTY INTERFACE_LINK_LIBRARIES torch_cpu_library)
set(CAFFE2_USE_CUDA OFF)
set(C10_CUDA_LIBRARY "" CACHE FILEPATH "")
