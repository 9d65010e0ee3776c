// The kernels for what the tiled ones do not take: f64, and any size or alignment.
#ifndef KM_DEFORM_ATTN_GENERAL_H
#define KM_DEFORM_ATTN_GENERAL_H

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

}  // namespace km::deform_attn

#endif
