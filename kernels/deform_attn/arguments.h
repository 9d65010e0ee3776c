// Checks of deformable attention's arguments, for the CPU and GPU entry points alike.
#ifndef KM_DEFORM_ATTN_ARGUMENTS_H
#define KM_DEFORM_ATTN_ARGUMENTS_H

#include "../common/checks.h"
#include "../common/element.h"
#include "km/deform_attn.h"

namespace km::deform_attn {

using Inputs = km_deform_attn_inputs;
using ForwardArgs = km_deform_attn_forward_args;
using BackwardArgs = km_deform_attn_backward_args;

// A row is one head of one query of one batch item: D outputs, made from L*P samples.
inline int64_t row_count(const Inputs& in) { return in.batch * in.queries * in.heads; }
inline int64_t output_count(const Inputs& in) { return row_count(in) * in.channels; }
inline int64_t sample_count(const Inputs& in) { return row_count(in) * in.levels * in.points; }

inline int64_t value_count(const Inputs& in) {
  return in.batch * in.positions * in.heads * in.channels;
}

inline bool has_half_values(const Inputs& in) { return dtype_bytes(in.value_dtype) == 2; }

// A half-precision grad_value is summed in f32 in the workspace, and rounded afterwards.
inline size_t workspace_bytes(const Inputs& in) {
  return has_half_values(in) ? static_cast<size_t>(value_count(in)) * sizeof(float) : 0;
}

template <typename T>
Wide<T>* value_sums(const BackwardArgs& args) {
  return static_cast<Wide<T>*>(has_half_values(args.inputs) ? args.workspace : args.grad_value);
}

inline km_status check_description(const Inputs& in) {
  const auto fits_values = [&](int32_t dtype) {
    return dtype == in.value_dtype || (dtype == KM_F32 && has_half_values(in));
  };
  if (dtype_bytes(in.value_dtype) == 0) {
    return {KM_UNSUPPORTED_DTYPE, "value must be f32, f64, f16 or bf16"};
  }
  if (!fits_values(in.location_dtype)) {
    return {KM_UNSUPPORTED_DTYPE,
            "sampling_locations must have the dtype of value, or f32 beside f16 or bf16"};
  }
  if (!fits_values(in.weight_dtype)) {
    return {KM_UNSUPPORTED_DTYPE,
            "attention_weights must have the dtype of value, or f32 beside f16 or bf16"};
  }
  KM_TRY(check_shape({in.batch, in.positions, in.heads, in.channels}));
  KM_TRY(check_shape({in.batch, in.queries, in.heads, in.channels}));
  return check_shape({in.batch, in.queries, in.heads, in.levels, in.points, 2});
}

inline km_status check_inputs(const Inputs& in) {
  KM_TRY(check_description(in));
  KM_REQUIRE_ARRAY(in, value, value_count(in), dtype_bytes(in.value_dtype));
  KM_REQUIRE_ARRAY(in, spatial_shapes, in.levels, sizeof(int64_t));
  KM_REQUIRE_ARRAY(in, level_start_index, in.levels, sizeof(int64_t));
  KM_REQUIRE_ARRAY(in, sampling_locations, sample_count(in), dtype_bytes(in.location_dtype));
  KM_REQUIRE_ARRAY(in, attention_weights, sample_count(in), dtype_bytes(in.weight_dtype));
  return kSuccess;
}

inline km_status check_forward(const ForwardArgs* args) {
  KM_REQUIRE(args != nullptr, "args is null");
  const Inputs& in = args->inputs;
  KM_TRY(check_inputs(in));
  KM_REQUIRE_ARRAY(*args, output, output_count(in), dtype_bytes(in.value_dtype));
  return kSuccess;
}

inline km_status check_backward(const BackwardArgs* args) {
  KM_REQUIRE(args != nullptr, "args is null");
  const Inputs& in = args->inputs;
  KM_TRY(check_inputs(in));
  const int64_t samples = sample_count(in);
  KM_REQUIRE_ARRAY(*args, grad_output, output_count(in), dtype_bytes(in.value_dtype));
  KM_REQUIRE_ARRAY(*args, grad_value, value_count(in), dtype_bytes(in.value_dtype));
  KM_REQUIRE_ARRAY(*args, grad_sampling_locations, samples, dtype_bytes(in.location_dtype));
  KM_REQUIRE_ARRAY(*args, grad_attention_weights, samples, dtype_bytes(in.weight_dtype));
  return check_workspace(args->workspace, args->workspace_bytes, workspace_bytes(in));
}

inline km_status query_workspace(const BackwardArgs* args, size_t* bytes) {
  KM_REQUIRE(args != nullptr, "args is null");
  KM_REQUIRE(bytes != nullptr, "bytes is null");
  KM_TRY(check_description(args->inputs));
  *bytes = workspace_bytes(args->inputs);
  return kSuccess;
}

// Calls `body` with a value of the element type that the checked `dtype` names.
template <typename Body>
km_status with_element_type(int32_t dtype, Body body) {
  if (dtype == KM_F64) return body(double{});
  if (dtype == KM_F16) return body(Half{});
  if (dtype == KM_BF16) return body(BFloat16{});
  return body(float{});
}

}  // namespace km::deform_attn

#endif
