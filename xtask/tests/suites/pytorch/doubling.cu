// A kernel to put between PyTorch's operators. It includes none of PyTorch's headers, which are
// slow to compile, so the tests call it through ctypes.

#include <Python.h>

__global__ void double_each(const float* input, float* output, int count) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count && input[index] > 0) output[index] = 2 * input[index];
}

extern "C" void launch(const float* input, float* output, int count, cudaStream_t stream) {
  double_each<<<(count + 31) / 32, 32, 0, stream>>>(input, output, count);
}

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "doubling", nullptr, -1, nullptr};
PyMODINIT_FUNC PyInit_doubling() { return PyModule_Create(&definition); }
