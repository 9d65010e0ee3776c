// The bilinear sample and its derivatives, for the CPU and the GPU alike.
#ifndef KM_DEFORM_ATTN_SAMPLING_H
#define KM_DEFORM_ATTN_SAMPLING_H

#include "../common/element.h"
#include "arguments.h"

namespace km::deform_attn {

struct Level {
  int64_t height;
  int64_t width;
  int64_t start;
};

KM_INLINE Level level_at(const Inputs& in, int64_t l) {
  return {in.spatial_shapes[2 * l], in.spatial_shapes[2 * l + 1], in.level_start_index[l]};
}

KM_INLINE bool is_well_formed(const Level& level, int64_t positions) {
  // Up to here every pixel coordinate is exact in f32, and height * width cannot overflow.
  constexpr int64_t kLongestSide = int64_t{1} << 24;
  return level.height >= 0 && level.height <= kLongestSide && level.width >= 0 &&
         level.width <= kLongestSide && level.start >= 0 &&
         level.start <= positions - level.height * level.width;
}

// Locations and weights are T or f32. A uniform branch costs less than four times the instances.
template <typename T>
KM_INLINE Wide<T> load_either(const void* array, int32_t dtype, int64_t index) {
  if (sizeof(T) == 2 && dtype == KM_F32) return static_cast<const float*>(array)[index];
  return widen(static_cast<const T*>(array)[index]);
}

template <typename T>
KM_INLINE void store_either(void* array, int32_t dtype, int64_t index, Wide<T> x) {
  if (sizeof(T) == 2 && dtype == KM_F32) {
    static_cast<float*>(array)[index] = static_cast<float>(x);
  } else {
    store(static_cast<T*>(array) + index, x);
  }
}

// The index in `value` of channel 0, at position 0, of the batch item and head of `row`.
KM_INLINE int64_t value_origin(const Inputs& in, int64_t row) {
  const int64_t item = row / (in.queries * in.heads);
  return (item * in.positions * in.heads + row % in.heads) * in.channels;
}

// What one sample's location and weight gradients are made of, summed over channels.
template <typename W>
struct Slopes {
  W by_weight;
  W by_x;
  W by_y;
};

// One sample. Its corners are in the order top left, top right, bottom left, bottom right.
template <typename T>
struct Sample {
  using W = Wide<T>;
  static constexpr int64_t kOutside = -1;

  W weight;
  W s;
  W t;
  // Indices in `value` of channel 0.
  int64_t corners[4];

  // Returns false, and sets nothing, for a sample that does not count.
  KM_INLINE bool locate(const Inputs& in, const Level& level, int64_t origin, int64_t index) {
    const W width = static_cast<W>(level.width);
    const W height = static_cast<W>(level.height);
    const W x = load_either<T>(in.sampling_locations, in.location_dtype, 2 * index);
    const W y = load_either<T>(in.sampling_locations, in.location_dtype, 2 * index + 1);
    const W px = multiply_add(x, width, W(-0.5));
    const W py = multiply_add(y, height, W(-0.5));
    // NaN fails every comparison, so it never reaches the conversions to integers.
    if (!(px >= -1 && px < width && py >= -1 && py < height)) return false;

    const W left = round_down(px);
    const W top = round_down(py);
    weight = load_either<T>(in.attention_weights, in.weight_dtype, index);
    s = px - left;
    t = py - top;
    for (int k = 0; k < 4; ++k) {
      const int64_t c = static_cast<int32_t>(left) + k % 2;
      const int64_t r = static_cast<int32_t>(top) + k / 2;
      const bool inside = c >= 0 && c < level.width && r >= 0 && r < level.height;
      corners[k] =
          inside ? origin + (level.start + r * level.width + c) * in.heads * in.channels : kOutside;
    }
    return true;
  }

  KM_INLINE W coefficient(int k) const { return (k % 2 ? s : 1 - s) * (k / 2 ? t : 1 - t); }

  KM_INLINE W corner_value(const T* value, int k, int64_t channel) const {
    return corners[k] == kOutside ? W(0) : widen(value[corners[k] + channel]);
  }

  KM_INLINE W interpolate(const T* value, int64_t channel) const {
    W sum = 0;
    for (int k = 0; k < 4; ++k) sum += coefficient(k) * corner_value(value, k, channel);
    return sum;
  }

  KM_INLINE void add_slopes(const T* value, int64_t channel, W grad, Slopes<W>* slopes) const {
    W v[4];
    for (int k = 0; k < 4; ++k) v[k] = corner_value(value, k, channel);
    const W upper = (1 - s) * v[0] + s * v[1];
    const W lower = (1 - s) * v[2] + s * v[3];
    slopes->by_weight += grad * ((1 - t) * upper + t * lower);
    slopes->by_x += grad * ((1 - t) * (v[1] - v[0]) + t * (v[3] - v[2]));
    slopes->by_y += grad * ((1 - s) * (v[2] - v[0]) + s * (v[3] - v[1]));
  }

  // Turns the sums of add_slopes, which are per pixel and per unit weight, into gradients.
  KM_INLINE Slopes<W> gradients(const Level& level, const Slopes<W>& sums) const {
    return {sums.by_weight, weight * static_cast<W>(level.width) * sums.by_x,
            weight * static_cast<W>(level.height) * sums.by_y};
  }
};

template <typename T>
KM_INLINE void store_gradients(const BackwardArgs& args, int64_t index,
                               const Slopes<Wide<T>>& grads) {
  const Inputs& in = args.inputs;
  store_either<T>(args.grad_attention_weights, in.weight_dtype, index, grads.by_weight);
  store_either<T>(args.grad_sampling_locations, in.location_dtype, 2 * index, grads.by_x);
  store_either<T>(args.grad_sampling_locations, in.location_dtype, 2 * index + 1, grads.by_y);
}

}  // namespace km::deform_attn

#endif
