#include <ATen/Dispatch.h>
#include <ATen/core/Tensor.h>
#include <THC/THC.h>

extern THCState* state;

#define REQUIRE_GPU(x) AT_CHECK(x.type().is_cuda(), "x.type().is_cuda() is false")

// Dispatches on values.type(), and reads values.data<scalar_t>().
int scale(at::Tensor values, at::Device device) {
  REQUIRE_GPU(values);
  THCudaCheck(cudaGetLastError());
  AT_DISPATCH_FLOATING_TYPES(values.type(), "scale", [&] {
    if (device.type() == at::kCUDA) values.data<scalar_t>()[0] *= 2;
  });
  return THCCeilDiv(7, 2);
}
