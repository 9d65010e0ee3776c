// Cuts a head's positions into ranges of equal work. A coarse level gets as many samples as a fine
// one, so its ranges are shorter. Only the device knows the levels, so each block finds its own.
#ifndef KM_DEFORM_ATTN_RANGES_H
#define KM_DEFORM_ATTN_RANGES_H

#include "../common/gpu.h"
#include "sampling.h"
#include "tiles.h"

namespace km::deform_attn {

// Work is counted in corners of samples. Writing a pixel counts as kPixelWork.
constexpr int kRangeWork = 3072;
constexpr int kPixelWork = 2;
constexpr int kLongestRange = kRangeWork / kPixelWork;

inline int64_t range_count(const Inputs& in) {
  return divide_up(kPixelWork * in.positions + 4 * in.levels * in.queries * in.points, kRangeWork);
}

// The positions from `begin` up to `end`, of one head.
struct Range {
  Head head;
  int begin;
  int end;
};

// The work of all positions before `position`, if each level's samples are spread evenly.
KM_INLINE int work_before(const Inputs& in, int position) {
  const float corners = static_cast<float>(4 * static_cast<int>(in.queries * in.points));
  int work = kPixelWork * position;
#pragma unroll 2
  for (int l = 0; l < in.levels; ++l) {
    const Level level = level_at(in, l);
    const int area = is_well_formed(level, in.positions) ? level.height * level.width : 0;
    const int passed = area > 0 ? position - static_cast<int>(level.start) : 0;
    if (passed > 0) work += static_cast<int>(corners * (passed < area ? passed / float(area) : 1));
  }
  return work;
}

// The first position with at least `work` before it. A group of lanes probes 32 places at a time.
KM_INLINE int position_after(const Inputs& in, int work) {
  const int positions = static_cast<int>(in.positions);
  int step = 1;
  while (step * Group::kLanes < positions) step *= Group::kLanes;
  int found = 0;
#pragma unroll 1
  for (; step > 0; step /= Group::kLanes) {
    const int probe = found + (Group::lane() + 1) * step - 1;
    found += step * Group::sum(probe < positions && work_before(in, probe) < work ? 1 : 0);
  }
  return found;
}

}  // namespace km::deform_attn

#endif
