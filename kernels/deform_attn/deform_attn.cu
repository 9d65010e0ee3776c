// Multi-scale deformable attention on CUDA and HIP.
#include "../common/gpu.h"
#include "arguments.h"
#include "sampling.h"

namespace km::deform_attn {

// A thread for each output, so that neighbours read neighbouring channels.
template <typename T>
__global__ void forward_kernel(const ForwardArgs args, const int64_t outputs) {
  const Inputs& in = args.inputs;
  const T* const value = static_cast<const T*>(in.value);
  for (int64_t i = thread_index(); i < outputs; i += thread_count()) {
    const int64_t row = i / in.channels;
    const int64_t channel = i % in.channels;
    const int64_t origin = value_origin(in, row);
    Wide<T> sum = 0;
    for (int64_t l = 0; l < in.levels; ++l) {
      const Level level = level_at(in, l);
      if (!is_well_formed(level, in.positions)) {
        sum = NAN;
        break;
      }
#pragma unroll 1
      for (int64_t p = 0; p < in.points; ++p) {
        Sample<T> sample;
        if (sample.locate(in, level, origin, (row * in.levels + l) * in.points + p)) {
          sum += sample.weight * sample.interpolate(value, channel);
        }
      }
    }
    store(static_cast<T*>(args.output) + i, sum);
  }
}

// Adds one sample's share to `value_sums`, and returns its other gradients. Lanes split channels.
template <typename T>
KM_INLINE Slopes<Wide<T>> backpropagate(const Inputs& in, const Level& level,
                                        const Sample<T>& sample, const T* grad_row,
                                        Wide<T>* value_sums) {
  Slopes<Wide<T>> slopes{};
#pragma unroll 1
  for (int64_t channel = Group::lane(); channel < in.channels; channel += Group::kLanes) {
    const Wide<T> grad = widen(grad_row[channel]);
    sample.add_slopes(static_cast<const T*>(in.value), channel, grad, &slopes);
    for (int k = 0; k < 4; ++k) {
      if (sample.corners[k] == Sample<T>::kOutside) continue;
      atomic_add(value_sums + sample.corners[k] + channel,
                 grad * sample.weight * sample.coefficient(k));
    }
  }
  return sample.gradients(
      level, {Group::sum(slopes.by_weight), Group::sum(slopes.by_x), Group::sum(slopes.by_y)});
}

// A group for each row.
template <typename T>
__global__ void backward_kernel(const BackwardArgs args, const int64_t rows, Wide<T>* value_sums) {
  const Inputs& in = args.inputs;
  for (int64_t row = Group::index(); row < rows; row += Group::count()) {
    const T* const grad_row = static_cast<const T*>(args.grad_output) + row * in.channels;
    const int64_t origin = value_origin(in, row);
    for (int64_t l = 0; l < in.levels; ++l) {
      const Level level = level_at(in, l);
      const bool well_formed = is_well_formed(level, in.positions);
#pragma unroll 1
      for (int64_t p = 0; p < in.points; ++p) {
        const int64_t index = (row * in.levels + l) * in.points + p;
        Slopes<Wide<T>> grads{};
        Sample<T> sample;
        if (!well_formed) {
          grads = {NAN, NAN, NAN};
        } else if (sample.locate(in, level, origin, index)) {
          grads = backpropagate(in, level, sample, grad_row, value_sums);
        }
        if (Group::lane() == 0) store_gradients<T>(args, index, grads);
      }
    }
  }
}

template <typename T>
__global__ void round_kernel(const float* sums, T* rounded, const int64_t count) {
  for (int64_t i = thread_index(); i < count; i += thread_count()) store(rounded + i, sums[i]);
}

template <typename T>
km_status launch_forward(const ForwardArgs& args, Stream stream) {
  const Inputs& in = args.inputs;
  const int64_t outputs = output_count(in);
  if (sample_count(in) == 0) return clear(args.output, outputs * sizeof(T), stream);
  return launch_threads(forward_kernel<T>, outputs, stream, args, outputs);
}

template <typename T>
km_status launch_backward(const BackwardArgs& args, Stream stream) {
  const Inputs& in = args.inputs;
  const int64_t rows = sample_count(in) == 0 ? 0 : row_count(in);
  const int64_t values = value_count(in);
  Wide<T>* const sums = value_sums<T>(args);
  KM_TRY(clear(sums, values * sizeof(Wide<T>), stream));
  KM_TRY(launch_groups(backward_kernel<T>, rows, stream, args, rows, sums));
  if constexpr (sizeof(T) == 2) {
    T* const rounded = static_cast<T*>(args.grad_value);
    KM_TRY(launch_threads(round_kernel<T>, values, stream, sums, rounded, values));
  }
  return kSuccess;
}

}  // namespace km::deform_attn

using namespace km::deform_attn;

km_status km_deform_attn_forward(const ForwardArgs* args, void* stream) {
  KM_TRY(check_forward(args));
  return with_element_type(args->inputs.value_dtype, [&](auto element) {
    return launch_forward<decltype(element)>(*args, static_cast<km::Stream>(stream));
  });
}

km_status km_deform_attn_backward(const BackwardArgs* args, void* stream) {
  KM_TRY(check_backward(args));
  return with_element_type(args->inputs.value_dtype, [&](auto element) {
    return launch_backward<decltype(element)>(*args, static_cast<km::Stream>(stream));
  });
}

km_status km_deform_attn_backward_workspace_size(const BackwardArgs* args, size_t* bytes) {
  return query_workspace(args, bytes);
}
