// The tiled kernel for the gradient of `value` when samples are many, as in an encoder.
//
// One atomic addition for each corner of each sample would be all that the L2 cache can do, and
// shared memory has no native addition of floats. So a block sorts its tile's samples by pixel,
// which takes only integer atomics, sums each pixel's shares in registers, and adds once.
#ifndef KM_DEFORM_ATTN_SCATTER_H
#define KM_DEFORM_ATTN_SCATTER_H

#include "../common/gpu.h"
#include "../common/pack.h"
#include "deposits.h"
#include "tiles.h"

namespace km::deform_attn {

// The four channels of a slice that a lane holds. `channels` is how many the head has from the
// lane's first on, and `wanted` spares a branch.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
struct Held {
  static KM_INLINE int first() { return 4 * Lanes<kPixelLanes>::lane(); }

  template <typename T>
  static KM_INLINE Pack<float> read(const T* from, int channels) {
    Pack<T, 4> pack{};
    if (channels > 0) pack = Pack<T, 4>::read(from);
    return Pack<float>::rounded({pack[0], pack[1], pack[2], pack[3]});
  }

  static KM_INLINE void add(int wanted, float* to, int, const float (&x)[4]) {
    asm volatile(
        "{ .reg .pred p; setp.ne.u32 p, %0, 0; @p red.global.add.v4.f32 [%1], {%2, %3, %4, %5}; }"
        :
        : "r"(wanted), "l"(__cvta_generic_to_global(to)), "f"(x[0]), "f"(x[1]), "f"(x[2]),
          "f"(x[3]));
  }
};
#else
// Without vector atomics, neighbouring lanes take neighbouring channels, so that an instruction
// still fills a memory transaction.
struct Held {
  static KM_INLINE int first() { return Lanes<kPixelLanes>::lane(); }

  template <typename T>
  static KM_INLINE Pack<float> read(const T* from, int channels) {
    float x[4];
#pragma unroll
    for (int i = 0; i < 4; ++i)
      x[i] = i * kPixelLanes < channels ? widen(from[i * kPixelLanes]) : 0;
    return Pack<float>::rounded(x);
  }

  static KM_INLINE void add(int wanted, float* to, int channels, const float (&x)[4]) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (wanted && i * kPixelLanes < channels) atomic_add(to + i * kPixelLanes, x[i]);
    }
  }
};
#endif

// Each team of lanes walks an equal part of the sorted deposits, however crowded some pixels are.
// `sums` is this lane's first channel at position 0.
KM_INLINE void add_deposits(const ScatterMemory& memory, int count, float* sums, int stride,
                            int channels) {
  // An odd length puts the teams of a warp on different banks.
  const int length = ((count + kPixelTeams - 1) / kPixelTeams) | 1;
  const int begin = threadIdx.x / kPixelLanes * length;
  const int end = begin + length < count ? begin + length : count;
  if (begin >= end || channels <= 0) return;

  float left[4] = {};
  float right[4] = {};
  uint32_t target = memory.keys[begin] >> Deposit::kSlotBits;
  // Moving one pixel to the right, the right sum carries on as the left one.
  const auto move_to = [&](uint32_t next) {
    float* const pixel = advance(sums, target / 2, stride * sizeof(float));
    const bool paired = target % 2 != 0;
    const bool carries = paired && next / 2 == target / 2 + 1;
    Held::add(true, pixel, channels, left);
    Held::add(paired & !carries, pixel + stride, channels, right);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      left[i] = carries ? right[i] : 0;
      right[i] = 0;
    }
    target = next;
  };
#pragma unroll 2
  for (int place = begin; place < end; ++place) {
    const uint32_t key = memory.keys[place];
    const Pack<float, 2> shares = memory.shares[place];
    const Pack<float> grad =
        memory.grads[key % (1 << Deposit::kSlotBits)][Lanes<kPixelLanes>::lane()];
    if (key >> Deposit::kSlotBits != target) move_to(key >> Deposit::kSlotBits);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      left[i] += shares[0] * grad[i];
      right[i] += shares[1] * grad[i];
    }
  }
  move_to(0);  // Nothing carries to position 0, so this adds what is left.
}

// The grid is tiles by slices of channels by shares of the levels.
template <typename T>
__global__ void KM_LAUNCH_BOUNDS(kScatterThreads, 4)
    scatter_kernel(const BackwardArgs args, const Tiling tiling, float* sums) {
  __shared__ ScatterMemory memory;
  const Inputs& in = args.inputs;
  const Tile tile = tiling.of_block(in);
  if (threadIdx.x < kScatterRows) memory.queries[threadIdx.x] = tile.query(in, threadIdx.x);
  __syncthreads();

  const int channel = blockIdx.y * kSliceChannels + Held::first();
  const int channels = static_cast<int>(in.channels) - channel;
  const T* const grads = static_cast<const T*>(args.grad_output) + channel;
#pragma unroll
  for (int first = 0; first < kScatterRows; first += kPixelTeams) {
    const int slot = first + threadIdx.x / kPixelLanes;
    memory.grads[slot][Lanes<kPixelLanes>::lane()] =
        Held::read(grads + tile.head.row(in, memory.queries[slot]) * in.channels, channels);
  }

#pragma unroll 1
  for (int l = blockIdx.z; l < in.levels; l += gridDim.z) {
#pragma unroll 1
    for (int point = 0; point < in.points; point += kRoundPoints) {
      const int count = sort_deposits<T>(in, tile, l, point, memory);
      add_deposits(memory, count, sums + tile.head.origin(in) + channel, pixel_stride(in),
                   channels);
    }
  }
}

// Adds the gradient of `value` to `sums`.
template <typename T>
km_status launch_scatter(const BackwardArgs& args, float* sums, Stream stream) {
  // Fewer blocks than this leave a large GPU idle, so the levels are shared out too.
  constexpr int64_t kEnoughBlocks = 1024;
  constexpr int64_t kMostShares = 4;
  const Inputs& in = args.inputs;
  const Tiling tiling(in, kScatterRows);
  const int64_t wanted = divide_up(kEnoughBlocks, int64_t{tiling.blocks()} * slice_count(in));
  const int64_t most = in.levels < kMostShares ? in.levels : kMostShares;
  const dim3 grid(tiling.blocks(), slice_count(in),
                  static_cast<unsigned>(wanted < most ? wanted : most));
  return launch_blocks(scatter_kernel<T>, grid, kScatterThreads, stream, args, tiling, sums);
}

}  // namespace km::deform_attn

#endif
