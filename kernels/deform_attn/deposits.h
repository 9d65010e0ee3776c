// Sorts what a tile's samples add to the gradient of `value` by pixel, in shared memory.
#ifndef KM_DEFORM_ATTN_DEPOSITS_H
#define KM_DEFORM_ATTN_DEPOSITS_H

#include "../common/gpu.h"
#include "../common/pack.h"
#include "footprint.h"
#include "tiles.h"

namespace km::deform_attn {

constexpr int kScatterThreads = 256;
// As many as 48 KiB of shared memory hold.
constexpr int kScatterRows = 192;
// A round sorts this many points of each row, on one level.
constexpr int kRoundPoints = 4;
constexpr int kThreadSamples = kScatterRows * kRoundPoints / kScatterThreads;
constexpr int kBuckets = 4 * kScatterThreads;
// The buckets are a window this wide, repeated over the map.
constexpr int kWindowWidth = 40;
// The lanes that sum one pixel, with four channels each.
constexpr int kPixelLanes = kSliceChannels / 4;
constexpr int kPixelTeams = kScatterThreads / kPixelLanes;

// What a row adds to a pixel, and to its right neighbour if `paired`.
struct Deposit {
  static constexpr int kSlotBits = 8;
  static_assert(kScatterRows <= 1 << kSlotBits);

  // From the top: the position, `paired`, and the row's slot in the tile.
  uint32_t key;
  float left;
  float right;

  static KM_INLINE Deposit of(Span span, int slot, float share, float s) {
    const bool has_left = span.has(Span::kLeft);
    const uint32_t position = span.position() + !has_left;
    const uint32_t target = 2 * position + (has_left && span.has(Span::kRight));
    return {target << kSlotBits | slot, share * (has_left ? 1 - s : s), share * s};
  }
};

struct ScatterMemory {
  Pack<float> grads[kScatterRows][kPixelLanes];
  Pack<float, 2> shares[2 * kScatterRows * kRoundPoints];
  uint32_t keys[2 * kScatterRows * kRoundPoints];
  // First each bucket's count, and then where it starts.
  alignas(16) int buckets[kBuckets];
  int queries[kScatterRows];
  int deposits;

  KM_INLINE int4& own_buckets() { return reinterpret_cast<int4*>(buckets)[threadIdx.x]; }
};

// Turns counts into starts. Only neighbouring buckets need to stay in order, so each warp claims
// room for its own with one atomic addition, and none waits for another.
KM_INLINE void place_buckets(ScatterMemory& memory) {
  using Warp = Lanes<32>;
  const int4 counts = memory.own_buckets();
  const int count = counts.x + counts.y + counts.z + counts.w;
  int end = count;
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    const int earlier = Warp::from(Warp::lane() - distance, end);
    if (Warp::lane() >= distance) end += earlier;
  }
  const int claimed = Warp::lane() == 31 ? atomicAdd(&memory.deposits, end) : 0;
  const int start = Warp::from(31, claimed) + end - count;
  memory.own_buckets() =
      make_int4(start, start + counts.x, start + counts.x + counts.y, start + count - counts.w);
}

// Sorts one round's deposits by bucket, and returns their number. Pixels that share a bucket may
// interleave, which costs further additions but no accuracy.
template <typename T>
KM_INLINE int sort_deposits(const Inputs& in, const Tile& tile, int l, int first_point,
                            ScatterMemory& memory) {
  const Level level = level_at(in, l);
  const int point = first_point + threadIdx.x % kRoundPoints;
  const auto slot_of = [](int i) -> int {
    return (i * kScatterThreads + threadIdx.x) / kRoundPoints;
  };
  const bool has_point = point < in.points;
  Site<T> sites[kThreadSamples];
#pragma unroll
  for (int i = 0; i < kThreadSamples; ++i) {
    const int64_t row = tile.head.row(in, memory.queries[slot_of(i)]);
    sites[i] = Site<T>::read(in, (row * in.levels + l) * in.points + (has_point ? point : 0));
  }
  memory.own_buckets() = make_int4(0, 0, 0, 0);
  __syncthreads();  // The buckets are empty, and the last round's deposits have been added.
  if (threadIdx.x == 0) memory.deposits = 0;

  // Columns start at -1, so a narrow level takes one more bucket a row than its width.
  const unsigned pitch = level.width < kWindowWidth ? level.width + 1 : kWindowWidth;
  Deposit deposits[2 * kThreadSamples];
  int buckets[2 * kThreadSamples];
  int ranks[2 * kThreadSamples];
#pragma unroll
  for (int i = 0; i < kThreadSamples; ++i) {
    const Footprint at = Footprint::of(in, level, sites[i], has_point && slot_of(i) < tile.rows);
#pragma unroll
    for (int below = 0; below < 2; ++below) {
      const int d = 2 * i + below;
      const Span span = below ? at.lower : at.upper;
      deposits[d] = Deposit::of(span, slot_of(i), at.weight * (below ? at.t : 1 - at.t), at.s);
      buckets[d] = ((at.row + below) * pitch + at.column + 1) % kBuckets;
      ranks[d] = span.has(Span::kBoth) ? atomicAdd(memory.buckets + buckets[d], 1) : -1;
    }
  }
  __syncthreads();  // The buckets hold their counts.
  place_buckets(memory);
  __syncthreads();  // The buckets hold their starts.
#pragma unroll
  for (int d = 0; d < 2 * kThreadSamples; ++d) {
    if (ranks[d] < 0) continue;
    const int place = memory.buckets[buckets[d]] + ranks[d];
    memory.keys[place] = deposits[d].key;
    memory.shares[place] = Pack<float, 2>::rounded({deposits[d].left, deposits[d].right});
  }
  const int count = memory.deposits;
  __syncthreads();  // The deposits are in place.
  return count;
}

}  // namespace km::deform_attn

#endif
