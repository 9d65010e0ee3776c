// The kernel for the gradient of `value` when samples are few beside the pixels, as in a decoder.
//
// Most of the work is then to write the gradient, so each element is written once, with no clearing
// or atomic addition. A block owns a range of one head's pixels. It looks through all samples of
// the levels there, keeps a list for each pixel of the corners that fall on it, and sums the lists.
#ifndef KM_DEFORM_ATTN_COLLECT_H
#define KM_DEFORM_ATTN_COLLECT_H

#include "../common/divisor.h"
#include "../common/gpu.h"
#include "../common/pack.h"
#include "footprint.h"
#include "ranges.h"
#include "tiles.h"

namespace km::deform_attn {

constexpr int kCollectThreads = 256;
// As many as 48 KiB of shared memory hold.
constexpr int kMostCandidates = 1280;

// A sample that may touch the range.
struct alignas(8) Candidate {
  int level;
  // Its query times the points of a level, plus its point.
  int sample;
};

// One corner in a pixel's list. Link 0 has no share, and ends every list.
struct alignas(8) Link {
  float share;
  uint16_t query;
  uint16_t next;
};

struct CollectMemory {
  // Four for each candidate. Until they are linked, the first holds the Candidate.
  Link links[1 + 4 * kMostCandidates];
  int lists[kLongestRange];
  int bounds[2];
  int count;
};

template <typename T>
KM_INLINE Site<T> read_site(const Inputs& in, const Range& range, int query, int l, int point) {
  const int64_t samples = row_samples(in);
  const int64_t first = range.head.row(in, 0) * samples + l * static_cast<int>(in.points);
  return Site<T>::read(in, first + point + query * (in.heads * samples));
}

// Notes the samples that may touch the range, of those from `first` up to `last` in the order
// (level, query, point). Most do not, so this test is kept much cheaper than a Footprint.
// memory.count ends up above kMostCandidates if some did not fit.
template <typename T>
KM_INLINE void find_candidates(const Inputs& in, const Range& range,
                               const Divisor<uint32_t>& points, int first, int last,
                               CollectMemory& memory) {
  constexpr int kAtOnce = 8;
  const int level_samples = static_cast<int>(in.queries * in.points);
#pragma unroll 1
  for (int l = 0; l < in.levels; ++l) {
    const Level level = level_at(in, l);
    if (!is_well_formed(level, in.positions) || level.start >= range.end ||
        level.start + level.height * level.width <= range.begin) {
      continue;
    }
    // Bounds on the top left corner's place in the level. All of these are exact in f32.
    const float width = static_cast<int>(level.width);
    const float height = static_cast<int>(level.height);
    const float lowest = range.begin - static_cast<int>(level.start + level.width) - 1;
    const float highest = range.end - static_cast<int>(level.start) - 1;
    const int from = max(first - l * level_samples, 0);
    const int to = min(last - l * level_samples, level_samples);
#pragma unroll 1
    for (int batch = from + threadIdx.x; batch < to; batch += kAtOnce * kCollectThreads) {
      Site<T> sites[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const auto [query, point] = points.divide(min(batch + i * kCollectThreads, to - 1));
        sites[i] = read_site<T>(in, range, query, l, point);
      }
      unsigned found = 0;
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const float column = round_down(multiply_add(sites[i].location(in, 0), width, -0.5f));
        const float row = round_down(multiply_add(sites[i].location(in, 1), height, -0.5f));
        const float place = row * width + column;
        const bool exists = batch + i * kCollectThreads < to;
        if (exists && place >= lowest && place <= highest) found |= 1 << i;
      }
      if (found == 0) continue;
      for (int slot = atomicAdd(&memory.count, __popc(found)); found != 0;
           found &= found - 1, ++slot) {
        const int sample = batch + (__ffs(found) - 1) * kCollectThreads;
        if (slot < kMostCandidates) {
          memory.links[1 + 4 * slot] = same_bits<Link>(Candidate{l, sample});
        }
      }
    }
  }
}

// Puts each candidate's corners at the front of their pixels' lists.
template <typename T>
KM_INLINE void link_corners(const Inputs& in, const Range& range, const Divisor<uint32_t>& points,
                            int candidates, CollectMemory& memory) {
#pragma unroll 1
  for (int slot = threadIdx.x; slot < candidates; slot += kCollectThreads) {
    const auto [l, sample] = same_bits<Candidate>(memory.links[1 + 4 * slot]);
    const auto [query, point] = points.divide(sample);
    const Footprint at =
        Footprint::of(in, level_at(in, l), read_site<T>(in, range, query, l, point), true);
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      const Span span = k / 2 ? at.lower : at.upper;
      const int position = span.position() + k % 2;
      if (!span.has(k % 2 ? Span::kRight : Span::kLeft) || position < range.begin ||
          position >= range.end) {
        continue;
      }
      const int link = 1 + 4 * slot + k;
      const int next = atomicExch(memory.lists + (position - range.begin), link);
      memory.links[link] = {at.share(k), static_cast<uint16_t>(query), static_cast<uint16_t>(next)};
    }
  }
}

// A team of lanes sums each list, onto `sums` if it `resumes`. The result goes back there, unless
// it `finishes` the gradient.
template <typename T>
KM_INLINE void sum_lists(const BackwardArgs& args, const Range& range, const CollectMemory& memory,
                         float* sums, bool resumes, bool finishes) {
  constexpr int kSize = Pack<T>::kSize;
  // The loads of this many links are in flight together.
  constexpr int kAtOnce = 4;
  const Inputs& in = args.inputs;
  const int channel = blockIdx.y * kSliceChannels + Team<T>::lane() * kSize;
  if (channel >= in.channels) return;
  const int stride = pixel_stride(in);
  const T* const grads =
      static_cast<const T*>(args.grad_output) + range.head.row(in, 0) * in.channels + channel;
  const int64_t origin = range.head.origin(in) + channel;
#pragma unroll 1
  for (int position = range.begin + threadIdx.x / kTeamLanes<T>; position < range.end;
       position += kCollectThreads / kTeamLanes<T>) {
    const int64_t at = origin + int64_t{position} * stride;
    float totals[kSize] = {};
    if (resumes) {
#pragma unroll
      for (int i = 0; i < kSize; ++i) totals[i] = sums[at + i];
    }
    for (int next = memory.lists[position - range.begin]; next != 0;) {
#pragma unroll
      for (int followed = 0; followed < kAtOnce; ++followed) {
        const Link link = memory.links[next];
        const auto grad =
            Pack<T>::read_or_zero(next, advance(grads, link.query, stride * sizeof(T)));
#pragma unroll
        for (int i = 0; i < kSize; ++i) totals[i] += link.share * grad[i];
        next = link.next;
      }
    }
    if (finishes) {
      Pack<T>::rounded(totals).write(static_cast<T*>(args.grad_value) + at);
    } else {
#pragma unroll
      for (int i = 0; i < kSize; ++i) sums[at + i] = totals[i];
    }
  }
}

// The grid is (batch items, ranges, heads) by slices of channels.
template <typename T>
__global__ void KM_LAUNCH_BOUNDS(kCollectThreads, 4)
    collect_kernel(const BackwardArgs args, const Divisor<uint32_t> heads,
                   const Divisor<uint32_t> ranges, const Divisor<uint32_t> points, float* sums) {
  __shared__ CollectMemory memory;
  const Inputs& in = args.inputs;
  const auto by_head = heads.divide(blockIdx.x);
  const auto by_range = ranges.divide(by_head.quotient);
  // The first two groups of lanes each find one end of the range.
  const int bound = threadIdx.x / Group::kLanes;
  if (bound < 2) {
    const int position = position_after(in, (by_range.remainder + bound) * kRangeWork);
    if (Group::lane() == 0) memory.bounds[bound] = position;
  }
  if (threadIdx.x == 0) memory.links[0] = {};
  __syncthreads();
  const Range range{{by_range.quotient, by_head.remainder}, memory.bounds[0], memory.bounds[1]};

  // All samples at once, unless they crowd into this range and overflow its links.
  const int samples = static_cast<int>(in.levels * in.queries * in.points);
  int step = samples;
  bool resumes = false;
#pragma unroll 1
  for (int first = 0; first < samples;) {
    for (int i = threadIdx.x; i < range.end - range.begin; i += kCollectThreads) {
      memory.lists[i] = 0;
    }
    if (threadIdx.x == 0) memory.count = 0;
    __syncthreads();  // The lists are empty.
    find_candidates<T>(in, range, points, first, first + step, memory);
    __syncthreads();  // The candidates are counted.
    if (memory.count > kMostCandidates) {
      step = (step + 1) / 2;
    } else {
      first += step;
      if (memory.count > 0 || first >= samples) {
        link_corners<T>(in, range, points, memory.count, memory);
        __syncthreads();  // The lists are complete.
        sum_lists<T>(args, range, memory, sums, resumes, first >= samples);
        resumes = true;
      }
    }
    __syncthreads();  // The lists and the count have been read.
  }
}

// Every block looks at a whole level's samples, which pays only while those are few.
inline bool suits_collect(const Inputs& in) {
  constexpr int64_t kMostLevelSamples = 8192;
  static_assert(kMostLevelSamples <= 1 << 16 && 4 * kMostCandidates < 1 << 16, "see Link");
  return in.queries * in.points <= kMostLevelSamples &&
         in.levels * in.queries * in.points <= 2 * in.positions &&
         in.batch * in.heads * range_count(in) <= kMaxBlocks;
}

// Writes the gradient of `value`, with `sums` as scratch memory.
template <typename T>
km_status launch_collect(const BackwardArgs& args, float* sums, Stream stream) {
  const Inputs& in = args.inputs;
  const dim3 grid(static_cast<unsigned>(in.batch * range_count(in) * in.heads), slice_count(in));
  return launch_blocks(collect_kernel<T>, grid, kCollectThreads, stream, args,
                       Divisor<uint32_t>(in.heads), Divisor<uint32_t>(range_count(in)),
                       Divisor<uint32_t>(in.points), sums);
}

}  // namespace km::deform_attn

#endif
