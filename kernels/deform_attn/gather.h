// What the two tiled kernels that read `value` have in common.
//
// A team of lanes takes one row, and each lane 16 bytes of a slice of its channels. In a round a
// warp first locates the samples of its teams, each once and not once a lane, and leaves them in
// shared memory. Each team then visits its own in turn.
#ifndef KM_DEFORM_ATTN_GATHER_H
#define KM_DEFORM_ATTN_GATHER_H

#include "../common/divisor.h"
#include "../common/gpu.h"
#include "../common/pack.h"
#include "footprint.h"
#include "tiles.h"

namespace km::deform_attn {

constexpr int kGatherThreads = 256;
constexpr int kMostGatherRows = 128;
constexpr int kRoundSamples = 16;

template <typename T>
constexpr int kTeams = kGatherThreads / kTeamLanes<T>;

// An encoder's neighbouring queries share pixels, so a block stays for several rows a team and
// finds those in its cache. Elsewhere, more blocks fill the GPU better.
template <typename T>
Tiling gather_tiling(const Inputs& in) {
  static_assert(kTeams<T> >= kFewestTileRows);
  return {in, in.queries == in.positions ? kMostGatherRows : kTeams<T>};
}

struct alignas(8) Corners {
  Span upper;
  Span lower;
};

template <typename T>
struct GatherMemory {
  static constexpr int64_t kNoRow = -1;

  // The spare column puts the teams of a warp on different banks.
  Pack<float> factors[kTeams<T>][kRoundSamples + 1];
  Corners corners[kTeams<T>][kRoundSamples + 1];
  int64_t rows[kMostGatherRows];

  KM_INLINE void find_rows(const Inputs& in, const Tile& tile) {
    const int slot = threadIdx.x;
    if (slot < kMostGatherRows) {
      rows[slot] = slot < tile.rows ? tile.head.row(in, tile.query(in, slot)) : kNoRow;
    }
    __syncthreads();
  }

  // Locates the samples from `first` on, of the rows from `first_slot` on, and keeps four numbers
  // that `to_factors(footprint, level)` makes of each. What does not exist gets no corners.
  template <typename ToFactors>
  KM_INLINE void locate_round(const Inputs& in, const Divisor<uint32_t>& points, int first_slot,
                              int first, ToFactors to_factors) {
    // A thread takes one column of several teams, so it needs one level, and loads coalesce.
    constexpr int kEach = kRoundSamples / kTeamLanes<T>;
    const int first_team = threadIdx.x / kRoundSamples * kEach;
    const int column = threadIdx.x % kRoundSamples;
    const int samples = row_samples(in);
    const int sample = first + column < samples ? first + column : 0;
    const Level level = level_at(in, points.divide(sample).quotient);
    Site<T> sites[kEach];
    bool exists[kEach];
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const int64_t row = rows[first_slot + first_team + i];
      exists[i] = row != kNoRow && first + column < samples;
      sites[i] = Site<T>::read(in, (row != kNoRow ? row : 0) * samples + sample);
    }
    sync_warp();  // The last round has been visited.
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const Footprint at = Footprint::of(in, level, sites[i], exists[i]);
      factors[first_team + i][column] = to_factors(at, level);
      corners[first_team + i][column] = {at.upper, at.lower};
    }
    sync_warp();  // This round has been located.
  }
};

// One lane's channels of every pixel of a head.
template <typename T>
class Pixels {
 public:
  // A lane beyond the last channel reads the first, and its caller ignores that.
  KM_INLINE Pixels(const Inputs& in, const Head& head, int channel)
      : first_(static_cast<const T*>(in.value) + head.origin(in) +
               (channel < in.channels ? channel : 0)),
        stride_(pixel_stride(in)) {}

  // Corner k in the order of Sample's, or zeros if it is outside the map.
  KM_INLINE Pack<T> read(const Corners& corners, int k) const {
    const Span span = k / 2 ? corners.lower : corners.upper;
    const T* const left = advance(first_, span.position(), stride_ * sizeof(T));
    return k % 2 ? Pack<T>::read_or_zero(span.word & Span::kRight, left + stride_)
                 : Pack<T>::read_or_zero(span.word & Span::kLeft, left);
  }

 private:
  const T* first_;
  int stride_;
};

}  // namespace km::deform_attn

#endif
