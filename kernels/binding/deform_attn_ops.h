// The operators deform_attn and deform_attn_backward.
#ifndef KM_BINDING_DEFORM_ATTN_OPS_H
#define KM_BINDING_DEFORM_ATTN_OPS_H

#include <tuple>

#include "bridge.h"
#include "km/deform_attn.h"

namespace km::binding {

// The checked inputs of either direction. It keeps alive the dense tensors that `abi` points into.
class AttentionInputs {
 public:
  AttentionInputs(const Call& call, const Tensor& value, const Tensor& spatial_shapes,
                  const Tensor& level_start_index, const Tensor& locations, const Tensor& weights) {
    call.require_rank("value", value, "(N, S, M, D)", 4);
    call.require_rank("sampling_locations", locations, "(N, Q, M, L, P, 2)", 6);
    abi.value_dtype = call.dtype("value", value);
    abi.location_dtype = call.dtype("sampling_locations", locations);
    abi.weight_dtype = call.dtype("attention_weights", weights);
    abi.batch = value.size(0);
    abi.positions = value.size(1);
    abi.heads = value.size(2);
    abi.channels = value.size(3);
    abi.queries = locations.size(1);
    abi.levels = locations.size(3);
    abi.points = locations.size(4);

    value_ = value.contiguous();
    locations_ = call.input("sampling_locations", locations, "(N, Q, M, L, P, 2)",
                            {abi.batch, abi.queries, abi.heads, abi.levels, abi.points, 2});
    weights_ = call.input("attention_weights", weights, "(N, Q, M, L, P)",
                          {abi.batch, abi.queries, abi.heads, abi.levels, abi.points});
    shapes_ = index_input(call, "spatial_shapes", spatial_shapes, "(L, 2)", {abi.levels, 2});
    starts_ = index_input(call, "level_start_index", level_start_index, "(L)", {abi.levels});

    abi.value = value_.data_ptr();
    abi.spatial_shapes = static_cast<const int64_t*>(shapes_.data_ptr());
    abi.level_start_index = static_cast<const int64_t*>(starts_.data_ptr());
    abi.sampling_locations = locations_.data_ptr();
    abi.attention_weights = weights_.data_ptr();
  }

  km_deform_attn_inputs abi{};

 private:
  static Tensor index_input(const Call& call, const char* what, const Tensor& tensor,
                            const char* axes, at::IntArrayRef sizes) {
    TORCH_CHECK_TYPE(tensor.dtype() == at::kLong, call.name(), ": ", what, " must be int64, not ",
                     tensor.dtype());
    return call.input(what, tensor, axes, sizes);
  }

  Tensor value_, shapes_, starts_, locations_, weights_;
};

inline Tensor deform_attn(const Tensor& value, const Tensor& spatial_shapes,
                          const Tensor& level_start_index, const Tensor& locations,
                          const Tensor& weights) {
  const Call call("deform_attn", value);
  const AttentionInputs inputs(call, value, spatial_shapes, level_start_index, locations, weights);
  const km_deform_attn_inputs& in = inputs.abi;
  Tensor output = call.empty({in.batch, in.queries, in.heads * in.channels}, value.scalar_type());
  const km_deform_attn_forward_args args{in, output.data_ptr()};
  call.run(args, KM_CPU_AND_GPU(km_deform_attn_forward));
  return output;
}

inline std::tuple<Tensor, Tensor, Tensor> deform_attn_backward(
    const Tensor& value, const Tensor& spatial_shapes, const Tensor& level_start_index,
    const Tensor& locations, const Tensor& weights, const Tensor& grad_output) {
  const Call call("deform_attn_backward", value);
  const AttentionInputs inputs(call, value, spatial_shapes, level_start_index, locations, weights);
  const km_deform_attn_inputs& in = inputs.abi;
  call.require_same_dtype("grad_output", grad_output, value);
  const Tensor grad = call.input("grad_output", grad_output, "(N, Q, M*D)",
                                 {in.batch, in.queries, in.heads * in.channels});
  const Tensor grad_value = call.empty(value.sizes(), value.scalar_type());
  const Tensor grad_locations = call.empty(locations.sizes(), locations.scalar_type());
  const Tensor grad_weights = call.empty(weights.sizes(), weights.scalar_type());

  km_deform_attn_backward_args args{};
  args.inputs = in;
  args.grad_output = grad.data_ptr();
  args.grad_value = grad_value.data_ptr();
  args.grad_sampling_locations = grad_locations.data_ptr();
  args.grad_attention_weights = grad_weights.data_ptr();
  const Tensor workspace =
      call.attach_workspace(&args, KM_CPU_AND_GPU(km_deform_attn_backward_workspace_size));
  call.run(args, KM_CPU_AND_GPU(km_deform_attn_backward));
  return {grad_value, grad_locations, grad_weights};
}

}  // namespace km::binding

#endif
