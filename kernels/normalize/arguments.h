// Checks of normalize's arguments, and how they are read, for the CPU and GPU alike.
#ifndef KM_NORMALIZE_ARGUMENTS_H
#define KM_NORMALIZE_ARGUMENTS_H

#include <float.h>

#include "../common/checks.h"
#include "../common/element.h"
#include "km/normalize.h"

namespace km::normalize {

using Args = km_normalize_args;

inline int64_t element_count(const Args& args) { return args.batch * args.channels * args.pixels; }

inline float mean_of(const Args& args, int64_t channel) {
  return args.mean[args.mean_count == 1 ? 0 : channel];
}

inline float stddev_of(const Args& args, int64_t channel) {
  return args.stddev[args.stddev_count == 1 ? 0 : channel];
}

// Both layouts are (outer, channels, inner): NHWC counts its pixels as outer, and has an inner
// of 1.
struct Extents {
  int64_t outer;
  int64_t channels;
  int64_t inner;
};

// Those of the output. An input of uint8 is (outer, inner, channels), and any other is the same.
template <typename In>
Extents output_extents(const Args& args) {
  if (sizeof(In) == 1 || args.layout == KM_NCHW) return {args.batch, args.channels, args.pixels};
  return {args.batch * args.pixels, args.channels, 1};
}

inline km_status check_statistics(const Args& args) {
  KM_REQUIRE(args.mean_count == 1 || args.mean_count == args.channels,
             "mean must have one value, or one for each channel");
  KM_REQUIRE(args.stddev_count == 1 || args.stddev_count == args.channels,
             "std must have one value, or one for each channel");
  KM_REQUIRE_ARRAY(args, mean, args.mean_count, sizeof(float));
  KM_REQUIRE_ARRAY(args, stddev, args.stddev_count, sizeof(float));
  const auto is_finite = [](float x) { return x >= -FLT_MAX && x <= FLT_MAX; };
  for (int64_t c = 0; c < args.mean_count; ++c) {
    KM_REQUIRE(is_finite(args.mean[c]), "mean has a value that is not finite in f32");
  }
  for (int64_t c = 0; c < args.stddev_count; ++c) {
    KM_REQUIRE(is_finite(args.stddev[c]), "std has a value that is not finite in f32");
    KM_REQUIRE(args.stddev[c] != 0, "std has a value that is zero in f32, and cannot divide");
  }
  return kSuccess;
}

inline km_status check(const Args* args, bool from_u8) {
  KM_REQUIRE(args != nullptr, "args is null");
  if (args->dtype != KM_F32 && args->dtype != KM_F16 && args->dtype != KM_BF16) {
    return {KM_UNSUPPORTED_DTYPE, "dtype must be f32, f16 or bf16"};
  }
  KM_REQUIRE(args->layout == KM_NCHW || args->layout == KM_NHWC,
             "layout must be KM_NCHW or KM_NHWC");
  KM_REQUIRE(!from_u8 || args->layout == KM_NHWC, "the layout of a uint8 input must be KM_NHWC");
  KM_TRY(check_shape({args->batch, args->channels, args->pixels}));
  KM_TRY(check_statistics(*args));

  const size_t count = static_cast<size_t>(element_count(*args));
  const size_t output_element = dtype_bytes(args->dtype);
  const size_t input_element = from_u8 ? 1 : output_element;
  KM_REQUIRE_ARRAY(*args, input, count, input_element);
  KM_REQUIRE_ARRAY(*args, output, count, output_element);
  const uintptr_t input = reinterpret_cast<uintptr_t>(args->input);
  const uintptr_t output = reinterpret_cast<uintptr_t>(args->output);
  const bool apart =
      input + count * input_element <= output || output + count * output_element <= input;
  KM_REQUIRE(apart || (input == output && !from_u8),
             "output overlaps input, and the operation is not in place");
  return kSuccess;
}

// Calls `body` with a value of the element type that the checked `dtype` names.
template <typename Body>
km_status with_element_type(int32_t dtype, Body body) {
  if (dtype == KM_F16) return body(Half{});
  if (dtype == KM_BF16) return body(BFloat16{});
  return body(float{});
}

}  // namespace km::normalize

#endif
