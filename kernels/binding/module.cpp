// The extension module km_kernels._C. Importing it registers the operators torch.ops.km_kernels.*.
//
// This is the only file that is compiled against PyTorch, and it includes few of its headers,
// because they cost more time than all the kernels together. Shape inference and autograd are
// registered in Python for the same reason.
#include <Python.h>

#include <torch/library.h>

#include "../common/grid_limit.h"
#include "deform_attn_ops.h"
#include "normalize_ops.h"
#include "sinkhorn_ops.h"

TORCH_LIBRARY(km_kernels, library) {
  // One function serves the CPU and the GPU, and so can say why a device is not supported.
  const auto define = [&](const char* schema, auto function) {
    library.def(schema, torch::dispatch(c10::DispatchKey::CompositeExplicitAutograd, function));
  };
  define(
      "deform_attn(Tensor value, Tensor spatial_shapes, Tensor level_start_index, "
      "Tensor sampling_locations, Tensor attention_weights) -> Tensor",
      &km::binding::deform_attn);
  define(
      "deform_attn_backward(Tensor value, Tensor spatial_shapes, Tensor level_start_index, "
      "Tensor sampling_locations, Tensor attention_weights, Tensor grad_output) "
      "-> (Tensor, Tensor, Tensor)",
      &km::binding::deform_attn_backward);
  define(
      "sinkhorn(Tensor source, Tensor target, Tensor cost, float epsilon, int max_iter, "
      "float threshold, bool log_form, bool with_plan) "
      "-> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)",
      &km::binding::sinkhorn);
  define(
      "sinkhorn_backward(Tensor grad_distance, Tensor source_potential, Tensor target_potential) "
      "-> (Tensor, Tensor)",
      &km::binding::sinkhorn_backward);
  define("normalize(Tensor images, float[] mean, float[] std, bool channels_last) -> Tensor",
         &km::binding::normalize);
  define("normalize_(Tensor(a!) images, float[] mean, float[] std, bool channels_last) -> ()",
         &km::binding::normalize_in_place);
  define("normalize_u8(Tensor images, float[] mean, float[] std, ScalarType dtype) -> Tensor",
         &km::binding::normalize_u8);
  // For tests. It gives the limit that held before.
  library.def("_limit_grid(int blocks) -> int", [](int64_t blocks) {
    TORCH_CHECK_VALUE(blocks >= 1 && blocks <= km::kMaxBlocks, "a grid has 1 to ", km::kMaxBlocks,
                      " blocks, not ", blocks);
    return km::grid_limit.exchange(blocks);
  });
}

PyMODINIT_FUNC PyInit__C() {
  static PyModuleDef module = {
      PyModuleDef_HEAD_INIT, "_C", nullptr, -1, nullptr, nullptr, nullptr, nullptr, nullptr};
  return PyModule_Create(&module);
}
