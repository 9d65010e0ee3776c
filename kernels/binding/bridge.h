// What every operator needs to get from tensors to the C ABI and back.
#ifndef KM_BINDING_BRIDGE_H
#define KM_BINDING_BRIDGE_H

#include <ATen/Dispatch.h>
#include <ATen/core/Tensor.h>
#include <c10/core/DeviceGuard.h>
#ifdef KM_WITH_GPU
#include <c10/cuda/CUDAStream.h>
#endif

#include "km/common.h"

// Names both versions of a function of the C ABI. A build without a toolkit has no GPU one.
#ifdef KM_WITH_GPU
#define KM_CPU_AND_GPU(function) function##_cpu, function
#else
#define KM_CPU_AND_GPU(function) function##_cpu, nullptr
#endif

namespace km::binding {

using at::Tensor;

constexpr km_dtype dtype_of(float) { return KM_F32; }
constexpr km_dtype dtype_of(double) { return KM_F64; }
constexpr km_dtype dtype_of(at::Half) { return KM_F16; }
constexpr km_dtype dtype_of(at::BFloat16) { return KM_BF16; }

// One call of an operator: its name for messages, and its device, which is current meanwhile.
class Call {
 public:
  Call(const char* name, const Tensor& first)
      : name_(name), first_(first), device_(first.device()), guard_(device_) {
    TORCH_CHECK_VALUE(device_.is_cpu() || device_.is_cuda(), name_,
                      ": tensors must be on the CPU or a CUDA or ROCm device, not ", device_);
#ifndef KM_WITH_GPU
    TORCH_CHECK(device_.is_cpu(), name_,
                ": km_kernels was built without GPU support; reinstall it with FORCE_CUDA=1");
#endif
  }

  const char* name() const { return name_; }

  km_dtype dtype(const char* what, const Tensor& tensor) const {
    TORCH_CHECK_TYPE(tensor.is_floating_point(), name_, ": ", what, " must be floating-point, not ",
                     tensor.dtype());
    km_dtype dtype{};
    AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, tensor.scalar_type(), "km_kernels",
                                    [&] { dtype = dtype_of(scalar_t{}); });
    return dtype;
  }

  void require_same_dtype(const char* what, const Tensor& tensor, const Tensor& model) const {
    TORCH_CHECK_TYPE(tensor.dtype() == model.dtype(), name_, ": ", what, " must be ", model.dtype(),
                     ", not ", tensor.dtype());
  }

  // `axes` spells the shape in letters, as the documentation does.
  void require_rank(const char* what, const Tensor& tensor, const char* axes, int64_t rank) const {
    TORCH_CHECK_VALUE(tensor.dim() == rank, name_, ": ", what, " must have shape ", axes, ", not ",
                      tensor.sizes());
  }

  // Checks an input's shape and device, and returns it dense.
  Tensor input(const char* what, const Tensor& tensor, const char* axes,
               at::IntArrayRef sizes) const {
    TORCH_CHECK_VALUE(tensor.sizes().equals(sizes), name_, ": ", what, " must have shape ", axes,
                      " = ", sizes, ", not ", tensor.sizes());
    TORCH_CHECK_VALUE(tensor.device() == device_, name_, ": ", what, " must be on ", device_,
                      ", not ", tensor.device());
    return tensor.contiguous();
  }

  // at::empty would bring in ATen/Context.h, which is slow to compile.
  Tensor empty(at::IntArrayRef sizes, at::ScalarType dtype) const {
    return first_.new_empty(sizes, at::TensorOptions(dtype));
  }

  template <typename Args>
  struct Abi {
    using SizeQuery = km_status (*)(const Args*, size_t*);
    using OnGpu = km_status (*)(const Args*, void*);
  };

  // Gives `args` a workspace, which lasts as long as the returned tensor. PyTorch's allocator hands
  // freed memory only to later work on the same stream, so that is long enough.
  template <typename Args>
  Tensor attach_workspace(Args* args, typename Abi<Args>::SizeQuery for_cpu,
                          typename Abi<Args>::SizeQuery for_gpu) const {
    raise_on_failure((device_.is_cpu() ? for_cpu : for_gpu)(args, &args->workspace_bytes));
    Tensor workspace = empty({static_cast<int64_t>(args->workspace_bytes)}, at::kByte);
    args->workspace = workspace.data_ptr();
    return workspace;
  }

  template <typename Args>
  void run(const Args& args, km_status (*on_cpu)(const Args*),
           typename Abi<Args>::OnGpu on_gpu) const {
    raise_on_failure(device_.is_cpu() ? on_cpu(&args) : on_gpu(&args, current_stream()));
  }

 private:
  static void* current_stream() {
#ifdef KM_WITH_GPU
    return c10::cuda::getCurrentCUDAStream().stream();
#else
    return nullptr;
#endif
  }

  void raise_on_failure(km_status status) const {
    TORCH_CHECK_VALUE(status.code != KM_INVALID_ARGUMENT, name_, ": ", status.message);
    TORCH_CHECK_TYPE(status.code != KM_UNSUPPORTED_DTYPE, name_, ": ", status.message);
    TORCH_CHECK(status.code == KM_OK, name_, ": ", status.message);
  }

  const char* name_;
  const Tensor& first_;
  c10::Device device_;
  c10::DeviceGuard guard_;
};

}  // namespace km::binding

#endif
