// The tiled kernel for the gradients of locations and weights. All three of a sample's follow from
// the dot products of its row's gradient with its four corners.
#ifndef KM_DEFORM_ATTN_GATHER_SLOPES_H
#define KM_DEFORM_ATTN_GATHER_SLOPES_H

#include "gather.h"

namespace km::deform_attn {

struct Dots {
  float of[4];
};

// Visits kCount samples. Lane i gets the dots of sample i % kCount, summed over kCount lanes.
// Swapping halves in this way takes about one exchange a sum, and not log(kCount).
template <typename T, int kCount>
KM_INLINE Dots corner_dots(const Pixels<T>& pixels, const Pack<T>& grad, const Corners* samples) {
  Dots dots{};
  if constexpr (kCount == 1) {
    const Corners corners = *samples;
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      const Pack<T> pixel = pixels.read(corners, k);
#pragma unroll
      for (int i = 0; i < Pack<T>::kSize; ++i) dots.of[k] += grad[i] * pixel[i];
    }
  } else {
    constexpr int kHalf = kCount / 2;
    const Dots low = corner_dots<T, kHalf>(pixels, grad, samples);
    const Dots high = corner_dots<T, kHalf>(pixels, grad, samples + kHalf);
    const bool keeps_high = (Team<T>::lane() & kHalf) != 0;
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      dots.of[k] = (keeps_high ? high.of[k] : low.of[k]) +
                   Team<T>::across(kHalf, keeps_high ? low.of[k] : high.of[k]);
    }
  }
  return dots;
}

// `factors` are s, t, and the weight times the level's width and times its height.
template <typename T>
KM_INLINE void store_slopes(const BackwardArgs& args, int64_t index, const Pack<float> factors,
                            const float (&dot)[4]) {
  const float s = factors[0];
  const float t = factors[1];
  const float by_weight =
      (1 - t) * ((1 - s) * dot[0] + s * dot[1]) + t * ((1 - s) * dot[2] + s * dot[3]);
  const float by_x = factors[2] * ((1 - t) * (dot[1] - dot[0]) + t * (dot[3] - dot[2]));
  const float by_y = factors[3] * ((1 - s) * (dot[2] - dot[0]) + s * (dot[3] - dot[1]));
  store_either<T>(args.grad_attention_weights, args.inputs.weight_dtype, index, by_weight);
  void* const locations = args.grad_sampling_locations;
  if (is_narrow<T>(args.inputs.location_dtype)) {
    Pack<T, 2>::rounded({by_x, by_y}).write(static_cast<T*>(locations) + 2 * index);
  } else {
    Pack<float, 2>::rounded({by_x, by_y}).write(static_cast<float*>(locations) + 2 * index);
  }
}

// A block for each tile. The dots span all channels, so a team takes the slices in turn.
template <typename T>
__global__ void KM_LAUNCH_BOUNDS(kGatherThreads, 3)
    gather_slopes_kernel(const BackwardArgs args, const Tiling tiling,
                         const Divisor<uint32_t> points) {
  __shared__ GatherMemory<T> memory;
  const Inputs& in = args.inputs;
  const Tile tile = tiling.of_block(in);
  memory.find_rows(in, tile);
  const int team = threadIdx.x / kTeamLanes<T>;
  const int first_channel = Team<T>::lane() * Pack<T>::kSize;
  const int samples = row_samples(in);
  const int channels = static_cast<int>(in.channels);
  const auto to_factors = [](const Footprint& at, const Level& level) {
    return Pack<float>::rounded({at.s, at.t, at.weight * static_cast<int>(level.width),
                                 at.weight * static_cast<int>(level.height)});
  };

#pragma unroll 1
  for (int first_slot = 0; first_slot < tile.rows; first_slot += kTeams<T>) {
    const int64_t row = memory.rows[first_slot + team];
    const bool has_row = row != GatherMemory<T>::kNoRow;
    const T* const grad_row = static_cast<const T*>(args.grad_output) + row * channels;
    const auto read_grad = [&](int channel) {
      return Pack<T>::read_or_zero(has_row && channel < channels, grad_row + channel);
    };
    Pack<T> grad = read_grad(first_channel);
#pragma unroll 1
    for (int first = 0; first < samples; first += kRoundSamples) {
      memory.locate_round(in, points, first_slot, first, to_factors);
#pragma unroll 1
      for (int batch = 0; batch < kRoundSamples && first + batch < samples;
           batch += kTeamLanes<T>) {
        const int column = batch + Team<T>::lane();
        const Corners own = memory.corners[team][column];
        // A sample that does not count gets zeros, even from a gradient that is not finite.
        const bool counts = own.upper.has(Span::kBoth) || own.lower.has(Span::kBoth);
        float totals[4] = {};
#pragma unroll 1
        for (int slice = 0; slice < channels; slice += kSliceChannels) {
          if (channels > kSliceChannels) grad = read_grad(slice + first_channel);
          const Pixels<T> pixels(in, tile.head, slice + first_channel);
          const Dots dots =
              corner_dots<T, kTeamLanes<T>>(pixels, grad, memory.corners[team] + batch);
#pragma unroll
          for (int k = 0; k < 4; ++k) totals[k] += counts ? dots.of[k] : 0;
        }
        if (has_row && first + column < samples) {
          store_slopes<T>(args, row * samples + first + column, memory.factors[team][column],
                          totals);
        }
      }
    }
  }
}

template <typename T>
km_status launch_gather_slopes(const BackwardArgs& args, Stream stream) {
  const Inputs& in = args.inputs;
  const Tiling tiling = gather_tiling<T>(in);
  return launch_blocks(gather_slopes_kernel<T>, dim3(tiling.blocks()), kGatherThreads, stream, args,
                       tiling, Divisor<uint32_t>(in.points));
}

}  // namespace km::deform_attn

#endif
