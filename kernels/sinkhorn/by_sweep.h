// A whole iteration of a single f32 pair in one pass over the matrix, whose bytes are then all that
// it costs. A block holds a few rows in registers, finds their u, and adds them to its own column
// sums. A second kernel merges the blocks' sums into v.
#ifndef KM_SINKHORN_BY_SWEEP_H
#define KM_SINKHORN_BY_SWEEP_H

#include "chain.h"
#include "half_step.h"

namespace km::sinkhorn {

// The rows that a block holds at once, and the columns of each that a thread holds.
constexpr int kBandRows = 4;
constexpr int kSweepColumns = 2 * kVector;
constexpr int kMaxSweepThreads = 1024;

// `t` is the iteration. The 0th has no update of u. `column_sums` is (blocks, depth).
template <typename Sum>
__global__ void __launch_bounds__(kMaxSweepThreads)
    sweep_kernel(const HalfStep<float> step, const int64_t t, Sum* column_sums) {
  __shared__ Sum row_sums[kBandRows][kMaxSweepThreads / Group::kLanes];
  __shared__ float band_u[kBandRows];
  const float zero = Sum::form().zero();
  const int depth = static_cast<int>(step.depth);
  const int group = threadIdx.x / Group::kLanes;
  const int groups = blockDim.x / Group::kLanes;
  const auto column = [&](int c) {
    return static_cast<int>((c / kVector * blockDim.x + threadIdx.x) * kVector + c % kVector);
  };
  const auto load = [&](float* to, const float* row, bool present) {
#pragma unroll
    for (int c = 0; c < kSweepColumns; c += kVector) {
      load_vector(to + c, row + column(c), present && column(c) < depth, zero);
    }
  };

  Sum sums[kSweepColumns];
#pragma unroll
  for (Sum& sum : sums) sum = Sum::empty();

  const int64_t bands = (step.rows + kBandRows - 1) / kBandRows;
  for (int64_t band = blockIdx.x; band < bands; band += gridDim.x) {
    // Every other sweep runs backwards, and so starts on the rows that are still in the cache.
    const int64_t first_row = (t & 1 ? bands - 1 - band : band) * kBandRows;
    float k[kBandRows][kSweepColumns];
#pragma unroll
    for (int r = 0; r < kBandRows; ++r) {
      load(k[r], step.matrix + (first_row + r) * depth, first_row + r < step.rows);
    }
    // The first groups will each finish one of the rows.
    const int64_t row = first_row + group;
    const float mass = group < kBandRows && row < step.rows ? step.mass(0, row) : 0;
    if (band == blockIdx.x) {
      // The merge is not admitted early: it has nothing to load ahead, and slows the sweep.
      await_previous_kernel();
      if (!step.is_running(0)) return;
    }

    if (t > 0) {
      float v[kSweepColumns];
      load(v, step.operands, true);
#pragma unroll
      for (int r = 0; r < kBandRows; ++r) {
        Sum sum = Sum::empty();
        sum.template add<kSweepColumns>(k[r], v);
        sum = sum.over_group();
        if (Group::lane() == 0) row_sums[r][group] = sum;
      }
    }
    __syncthreads();  // The row sums are written, and the last band's u has been read.
    if (group < kBandRows) {
      float u = row < step.rows ? Sum::form().one() : zero;
      if (t > 0 && row < step.rows) {
        const Sum part = Group::lane() < groups ? row_sums[group][Group::lane()] : Sum::empty();
        const Sum sum = part.over_group();
        if (Group::lane() == 0) u = step.commit(0, row, mass, sum);
      }
      if (Group::lane() == 0) band_u[group] = u;
    }
    __syncthreads();  // This band's u is written, and the row sums have been read.
#pragma unroll
    for (int c = 0; c < kSweepColumns; ++c) {
      float entries[kBandRows];
#pragma unroll
      for (int r = 0; r < kBandRows; ++r) entries[r] = k[r][c];
      sums[c].template add<kBandRows>(entries, band_u);
    }
  }

  Sum* const own_sums = column_sums + int64_t{blockIdx.x} * depth;
#pragma unroll
  for (int c = 0; c < kSweepColumns; c += kVector) {
    const Vector<Sum> vector{{sums[c], sums[c + 1], sums[c + 2], sums[c + 3]}};
    if (column(c) < depth) *reinterpret_cast<Vector<Sum>*>(own_sums + column(c)) = vector;
  }
}

constexpr int kMergeColumns = 16;

// Finishes the column `step` from the `parts` sums that the sweep left for each column.
template <typename Sum>
__global__ void KM_LAUNCH_BOUNDS(kBlockThreads, 1)
    merge_kernel(const HalfStep<float> step, const Sum* column_sums, const int parts) {
  constexpr int kSlices = kBlockThreads / kMergeColumns;
  constexpr int kLoads = 16;
  __shared__ Sum slice_sums[kSlices][kMergeColumns];
  const int slice = threadIdx.x / kMergeColumns;
  const int c = threadIdx.x % kMergeColumns;
  const int column = blockIdx.x * kMergeColumns + c;
  const bool present = column < step.rows;
  const float mass = present ? step.mass(0, column) : 0;
  await_previous_kernel();
  admit_next_kernel();
  if (!step.is_running(0)) return;

  Sum sum = Sum::empty();
  for (int first = slice; present && first < parts; first += kLoads * kSlices) {
    Sum loaded[kLoads];
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      const int part = first + i * kSlices;
      loaded[i] = part < parts ? column_sums[part * step.padded_rows + column] : Sum::empty();
    }
#pragma unroll
    for (const Sum& part : loaded) sum.merge(part);
  }
  slice_sums[slice][c] = sum;
  __syncthreads();
  if (slice != 0 || !present) return;
  for (int other = 1; other < kSlices; ++other) sum.merge(slice_sums[other][c]);
  step.commit(0, column, mass, sum);
}

// A row must fit a block's registers, and give work to a group for each row of a band. The log form
// has more to merge, which only a longer row repays.
inline bool suits_sweep(const ForwardArgs& args) {
  const int too_short =
      args.form == KM_SINKHORN_LOG ? 2560 : kBandRows * Group::kLanes * kSweepColumns;
  return args.dtype == KM_F32 && args.batch == 1 && args.source_bins > 0 &&
         args.target_bins > too_short && args.target_bins <= kMaxSweepThreads * kSweepColumns;
}

template <typename Sum>
km_status launch_sweep(Chain& chain, const ForwardArgs& args, const State<float>& state,
                       int64_t t) {
  const int threads =
      static_cast<int>(ceil_div(state.padded_columns, kSweepColumns * Group::kLanes)) *
      Group::kLanes;
  // As many blocks as run at once, each with the same number of bands.
  const int64_t bands = ceil_div(args.source_bins, kBandRows);
  const int64_t resident = chain.processors() * (kMaxSweepThreads / threads);
  const int64_t blocks = ceil_div(bands, ceil_div(bands, resident));
  // The transpose is not used, and has room: kBandRows numbers for each column of each band.
  Sum* const column_sums = reinterpret_cast<Sum*>(state.kernel_transposed);
  KM_TRY(
      chain.launch(sweep_kernel<Sum>, {blocks, threads}, row_step(args, state, t), t, column_sums));
  return chain.launch(merge_kernel<Sum>, {ceil_div(args.target_bins, kMergeColumns)},
                      column_step(args, state, t), column_sums, static_cast<int>(blocks));
}

}  // namespace km::sinkhorn

#endif
