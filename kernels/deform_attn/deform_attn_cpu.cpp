// Multi-scale deformable attention on the host.
#include "arguments.h"
#include "sampling.h"

namespace km::deform_attn {
namespace {

km_status check_levels(const Inputs& in) {
  if (sample_count(in) == 0) return kSuccess;
  for (int64_t l = 0; l < in.levels; ++l) {
    KM_REQUIRE(is_well_formed(level_at(in, l), in.positions),
               "spatial_shapes and level_start_index describe a level that does not lie within "
               "value, or has a side that is negative or above 2^24");
  }
  return kSuccess;
}

// Channels are taken in runs, so that their sums fit on the stack whatever D is.
constexpr int64_t kRun = 64;

template <typename T>
void forward_run(const ForwardArgs& args, int64_t row, int64_t first, int64_t length) {
  const Inputs& in = args.inputs;
  const T* const value = static_cast<const T*>(in.value);
  const int64_t origin = value_origin(in, row);
  Wide<T> sums[kRun] = {};
  for (int64_t l = 0; l < in.levels; ++l) {
    const Level level = level_at(in, l);
    for (int64_t p = 0; p < in.points; ++p) {
      Sample<T> sample;
      if (!sample.locate(in, level, origin, (row * in.levels + l) * in.points + p)) continue;
      for (int64_t i = 0; i < length; ++i) {
        sums[i] += sample.weight * sample.interpolate(value, first + i);
      }
    }
  }
  T* const output = static_cast<T*>(args.output) + row * in.channels + first;
  for (int64_t i = 0; i < length; ++i) store(output + i, sums[i]);
}

template <typename T>
km_status forward(const ForwardArgs& args) {
  const int64_t channels = args.inputs.channels;
  for (int64_t row = 0; row < row_count(args.inputs); ++row) {
    for (int64_t first = 0; first < channels; first += kRun) {
      forward_run<T>(args, row, first, channels - first < kRun ? channels - first : kRun);
    }
  }
  return kSuccess;
}

// Adds one sample's share to `sums`, and returns its other gradients.
template <typename T>
Slopes<Wide<T>> backpropagate(const Inputs& in, const Level& level, const Sample<T>& sample,
                              const T* grad_row, Wide<T>* sums) {
  Slopes<Wide<T>> slopes{};
  for (int64_t channel = 0; channel < in.channels; ++channel) {
    const Wide<T> grad = widen(grad_row[channel]);
    sample.add_slopes(static_cast<const T*>(in.value), channel, grad, &slopes);
    for (int k = 0; k < 4; ++k) {
      if (sample.corners[k] == Sample<T>::kOutside) continue;
      sums[sample.corners[k] + channel] += grad * sample.weight * sample.coefficient(k);
    }
  }
  return sample.gradients(level, slopes);
}

template <typename T>
km_status backward(const BackwardArgs& args) {
  const Inputs& in = args.inputs;
  const int64_t values = value_count(in);
  Wide<T>* const sums = value_sums<T>(args);
  for (int64_t i = 0; i < values; ++i) sums[i] = 0;

  for (int64_t row = 0; row < row_count(in); ++row) {
    const T* const grad_row = static_cast<const T*>(args.grad_output) + row * in.channels;
    const int64_t origin = value_origin(in, row);
    for (int64_t l = 0; l < in.levels; ++l) {
      const Level level = level_at(in, l);
      for (int64_t p = 0; p < in.points; ++p) {
        const int64_t index = (row * in.levels + l) * in.points + p;
        Slopes<Wide<T>> grads{};
        Sample<T> sample;
        if (sample.locate(in, level, origin, index)) {
          grads = backpropagate(in, level, sample, grad_row, sums);
        }
        store_gradients<T>(args, index, grads);
      }
    }
  }

  if constexpr (sizeof(T) == 2) {
    for (int64_t i = 0; i < values; ++i) store(static_cast<T*>(args.grad_value) + i, sums[i]);
  }
  return kSuccess;
}

}  // namespace
}  // namespace km::deform_attn

using namespace km::deform_attn;

km_status km_deform_attn_forward_cpu(const ForwardArgs* args) {
  KM_TRY(check_forward(args));
  KM_TRY(check_levels(args->inputs));
  return with_element_type(args->inputs.value_dtype,
                           [&](auto element) { return forward<decltype(element)>(*args); });
}

km_status km_deform_attn_backward_cpu(const BackwardArgs* args) {
  KM_TRY(check_backward(args));
  KM_TRY(check_levels(args->inputs));
  return with_element_type(args->inputs.value_dtype,
                           [&](auto element) { return backward<decltype(element)>(*args); });
}

km_status km_deform_attn_backward_workspace_size_cpu(const BackwardArgs* args, size_t* bytes) {
  return query_workspace(args, bytes);
}
