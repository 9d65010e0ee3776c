// The tiled forward kernel.
#ifndef KM_DEFORM_ATTN_GATHER_OUTPUT_H
#define KM_DEFORM_ATTN_GATHER_OUTPUT_H

#include "gather.h"

namespace km::deform_attn {

// The grid is tiles by slices of channels.
template <typename T>
__global__ void KM_LAUNCH_BOUNDS(kGatherThreads, 4)
    gather_output_kernel(const ForwardArgs args, const Tiling tiling,
                         const Divisor<uint32_t> points) {
  // The loads of this many samples are in flight together.
  constexpr int kAtOnce = 4;
  __shared__ GatherMemory<T> memory;
  const Inputs& in = args.inputs;
  const Tile tile = tiling.of_block(in);
  memory.find_rows(in, tile);
  const int team = threadIdx.x / kTeamLanes<T>;
  const int channel = blockIdx.y * kSliceChannels + Team<T>::lane() * Pack<T>::kSize;
  const Pixels<T> pixels(in, tile.head, channel);
  const int samples = row_samples(in);
  const auto to_shares = [](const Footprint& at, const Level&) {
    return Pack<float>::rounded({at.share(0), at.share(1), at.share(2), at.share(3)});
  };

#pragma unroll 1
  for (int first_slot = 0; first_slot < tile.rows; first_slot += kTeams<T>) {
    float sums[Pack<T>::kSize] = {};
#pragma unroll 1
    for (int first = 0; first < samples; first += kRoundSamples) {
      memory.locate_round(in, points, first_slot, first, to_shares);
#pragma unroll 1
      for (int batch = 0; batch < kRoundSamples && first + batch < samples; batch += kAtOnce) {
#pragma unroll
        for (int visit = 0; visit < kAtOnce; ++visit) {
          const Corners corners = memory.corners[team][batch + visit];
          const Pack<float> shares = memory.factors[team][batch + visit];
#pragma unroll
          for (int k = 0; k < 4; ++k) {
            const Pack<T> pixel = pixels.read(corners, k);
#pragma unroll
            for (int i = 0; i < Pack<T>::kSize; ++i) sums[i] += shares[k] * pixel[i];
          }
        }
      }
    }
    const int64_t row = memory.rows[first_slot + team];
    if (row != GatherMemory<T>::kNoRow && channel < in.channels) {
      Pack<T>::rounded(sums).write(static_cast<T*>(args.output) + row * in.channels + channel);
    }
  }
}

template <typename T>
km_status launch_gather_output(const ForwardArgs& args, Stream stream) {
  const Inputs& in = args.inputs;
  const Tiling tiling = gather_tiling<T>(in);
  return launch_blocks(gather_output_kernel<T>, dim3(tiling.blocks(), slice_count(in)),
                       kGatherThreads, stream, args, tiling, Divisor<uint32_t>(in.points));
}

}  // namespace km::deform_attn

#endif
