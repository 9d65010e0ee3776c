#include <ATen/core/Tensor.h>
#include <ATen/ops/zeros.h>
#include <Python.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

void launch_square(const float*, float*, int, cudaStream_t);

static at::Tensor square(const at::Tensor& input) {
  const at::Tensor x = input.contiguous();
  at::Tensor y = at::zeros(x.sizes(), x.options());
  launch_square(x.data_ptr<float>(), y.data_ptr<float>(), x.numel(),
                c10::cuda::getCurrentCUDAStream());
  return y;
}

TORCH_LIBRARY(squares, m) { m.def("square(Tensor input) -> Tensor"); }
TORCH_LIBRARY_IMPL(squares, CUDA, m) { m.impl("square", &square); }

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_C", nullptr, -1, nullptr};
PyMODINIT_FUNC PyInit__C() { return PyModule_Create(&definition); }
