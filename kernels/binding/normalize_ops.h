// The operators normalize, normalize_ and normalize_u8.
#ifndef KM_BINDING_NORMALIZE_OPS_H
#define KM_BINDING_NORMALIZE_OPS_H

#include <c10/core/GradMode.h>

#include <vector>

#include "bridge.h"
#include "km/normalize.h"

namespace km::binding {

using Statistic = at::ArrayRef<double>;

// The checked description of an image tensor and its statistics. It owns what `args` points to.
class Normalization {
 public:
  Normalization(const Call& call, const Tensor& images, Statistic mean, Statistic stddev,
                bool channels_last)
      : mean_(mean.begin(), mean.end()), stddev_(stddev.begin(), stddev.end()) {
    const char* const axes = channels_last ? "(..., H, W, C)" : "(..., C, H, W)";
    TORCH_CHECK_VALUE(images.dim() >= 3, call.name(), ": images must have shape ", axes, ", not ",
                      images.sizes());
    args.layout = channels_last ? KM_NHWC : KM_NCHW;
    args.channels = images.size(channels_last ? -1 : -3);
    args.pixels = images.size(-2) * images.size(channels_last ? -3 : -1);
    args.batch = 1;
    for (int64_t axis = 0; axis < images.dim() - 3; ++axis) args.batch *= images.size(axis);
    args.mean = mean_.data();
    args.mean_count = static_cast<int64_t>(mean_.size());
    args.stddev = stddev_.data();
    args.stddev_count = static_cast<int64_t>(stddev_.size());

    const auto check_count = [&](const char* what, int64_t count) {
      TORCH_CHECK_VALUE(count == 1 || count == args.channels, call.name(), ": ", what, " has ",
                        count, " values, but images of shape ", axes, " = ", images.sizes(),
                        " have ", args.channels, " channels");
    };
    check_count("mean", args.mean_count);
    check_count("std", args.stddev_count);
  }

  km_normalize_args args{};

 private:
  std::vector<float> mean_, stddev_;
};

// `input` and `output` are dense, and may be the same tensor.
inline void normalize_into(const Tensor& input, const Tensor& output, const Call& call,
                           Statistic mean, Statistic stddev, bool channels_last) {
  TORCH_CHECK_TYPE(input.scalar_type() != at::kByte, call.name(),
                   ": images must be floating-point; normalize_uint8 takes uint8");
  Normalization normalization(call, input, mean, stddev, channels_last);
  km_normalize_args& args = normalization.args;
  args.dtype = call.dtype("images", input);
  args.input = input.data_ptr();
  args.output = output.data_ptr();
  call.run(args, KM_CPU_AND_GPU(km_normalize));
}

inline Tensor normalize(const Tensor& images, Statistic mean, Statistic stddev,
                        bool channels_last) {
  const Call call("normalize", images);
  Tensor output = call.empty(images.sizes(), images.scalar_type());
  normalize_into(images.contiguous(), output, call, mean, stddev, channels_last);
  return output;
}

inline void normalize_in_place(const Tensor& images, Statistic mean, Statistic stddev,
                               bool channels_last) {
  const Call call("normalize", images);
  TORCH_CHECK(!(images.requires_grad() && c10::GradMode::is_enabled()),
              "normalize_ records no gradient; use km_kernels.normalize(..., inplace=True)");
  // Autograd must learn of the write, in case it has saved this tensor for another backward pass.
  images.unsafeGetTensorImpl()->bump_version();
  const Tensor dense = images.contiguous();
  normalize_into(dense, dense, call, mean, stddev, channels_last);
  if (!dense.is_same(images)) images.copy_(dense);
}

inline Tensor normalize_u8(const Tensor& images, Statistic mean, Statistic stddev,
                           at::ScalarType dtype) {
  const Call call("normalize_uint8", images);
  TORCH_CHECK_TYPE(images.scalar_type() == at::kByte, call.name(), ": images must be uint8, not ",
                   images.dtype());
  Normalization normalization(call, images, mean, stddev, /*channels_last=*/true);
  km_normalize_args& args = normalization.args;
  std::vector<int64_t> sizes = images.sizes().vec();
  sizes[sizes.size() - 3] = images.size(-1);
  sizes[sizes.size() - 2] = images.size(-3);
  sizes[sizes.size() - 1] = images.size(-2);
  const Tensor dense = images.contiguous();
  Tensor output = call.empty(sizes, dtype);
  args.dtype = call.dtype("dtype", output);
  args.input = dense.data_ptr();
  args.output = output.data_ptr();
  call.run(args, KM_CPU_AND_GPU(km_normalize_u8));
  return output;
}

}  // namespace km::binding

#endif
