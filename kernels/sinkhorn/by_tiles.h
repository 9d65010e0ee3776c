// A half-step of a batch as a matrix product, with the division in its epilogue.
//
// A block owns a tile of rows and pairs, and streams both operands through a ring of stages in
// shared memory. The product is thin, so tiles must be small to fill the GPU. A block's groups
// therefore share the tile's sums, each taking a slice of every stage's terms.
//
// A group holds its sums in a Patch of kRows rows and kPairs pairs. `add` takes kTerms more terms
// of each from rows in shared memory, which are free of bank conflicts if their length is kPadding
// past a multiple of 128 bytes. `store` writes the sums to `to[pair][first_row + row]`.
#ifndef KM_SINKHORN_BY_TILES_H
#define KM_SINKHORN_BY_TILES_H

#include "chain.h"
#include "copies.h"
#include "half_step.h"

namespace km::sinkhorn {

// In a patch, a group's lanes form 8 quads of 4.
KM_INLINE int quad() { return Group::lane() / 4; }
KM_INLINE int lane_in_quad() { return Group::lane() % 4; }

// A tile is kPatches patches high. kResidentCount blocks must fit a multiprocessor's registers.
template <typename PatchType, int kPatches, int kStageCount, int kResidentCount>
struct Tile {
  using Patch = PatchType;
  using Sum = typename Patch::Sum;
  using T = typename Sum::Number;
  static constexpr int kStages = kStageCount;
  static constexpr int kResident = kResidentCount;
  static constexpr int kRows = kPatches * Patch::kRows;
  static constexpr int kPairs = Patch::kPairs;
  static constexpr int kSlices = kBlockThreads / Group::kLanes / kPatches;
  static constexpr int kTerms = kSlices * Patch::kTerms;
  static_assert(kChunk % Patch::kTerms == 0, "a slice must end where the sum does, or before");

  struct alignas(16) Stage {
    T k[kRows][kTerms + Patch::kPadding];
    T x[kPairs][kTerms + Patch::kPadding];
  };

  union Shared {
    Stage ring[kStages];
    Sum slice_sums[kSlices][kPairs][kRows + 4];
  };

  static int64_t count(int64_t rows, int64_t pairs) {
    return ceil_div(rows, kRows) * ceil_div(pairs, kPairs);
  }

  // Starts to copy the terms from `start` on, of rows that are `depth` long. Only `present` rows
  // exist. The last stands in for the others, whose sums are dropped.
  template <int kCount, int kPitch>
  static KM_INLINE void fetch(T (&to)[kCount][kPitch], const T* from, int present, int depth,
                              int start) {
    constexpr int kPacket = sizeof(Packet) / sizeof(T);
    constexpr int kRowsAtOnce = kBlockThreads * kPacket / kTerms;
    static_assert(kCount % kRowsAtOnce == 0);
    const int first = threadIdx.x * kPacket / kTerms;
    const int term = threadIdx.x * kPacket % kTerms;
    if (start + term >= depth) return;
#pragma unroll
    for (int r = 0; r < kCount; r += kRowsAtOnce) {
      const unsigned offset = min(first + r, present - 1) * depth + term + start;
      start_copy(&to[first + r][term], from + offset);
    }
  }
};

template <typename Tile, typename T>
KM_INLINE void update_tile(const HalfStep<T>& step, typename Tile::Shared& shared) {
  // Neighbouring blocks take the same rows for different pairs, and so share them in the cache.
  const unsigned across = (static_cast<unsigned>(step.pairs) - 1) / Tile::kPairs + 1;
  const int64_t first_row = int64_t{blockIdx.x / across} * Tile::kRows;
  const int64_t first_pair = int64_t{blockIdx.x % across} * Tile::kPairs;
  const int rows = min(static_cast<int>(step.rows - first_row), Tile::kRows);
  const int pairs = min(static_cast<int>(step.pairs - first_pair), Tile::kPairs);
  const int depth = static_cast<int>(step.depth);
  const auto fetch_k = [&](int stage, int start) {
    Tile::fetch(shared.ring[stage].k, step.matrix + first_row * depth, rows, depth, start);
  };
  const auto fetch_x = [&](int stage, int start) {
    Tile::fetch(shared.ring[stage].x, step.operands + first_pair * depth, pairs, depth, start);
    close_batch_of_copies();
  };

  // In the end a thread finishes the bin of one row in up to kBins pairs.
  constexpr int kBins = (Tile::kRows * Tile::kPairs + kBlockThreads - 1) / kBlockThreads;
  const int row = threadIdx.x % Tile::kRows;
  const auto pair = [](int i) -> int { return (threadIdx.x + i * kBlockThreads) / Tile::kRows; };
  const auto has_bin = [&](int i) { return row < rows && pair(i) < pairs; };
  T masses[kBins];
#pragma unroll
  for (int i = 0; i < kBins; ++i) {
    masses[i] = has_bin(i) ? step.mass(first_pair + pair(i), first_row + row) : 0;
  }

#pragma unroll
  for (int stage = 0; stage < Tile::kStages - 1; ++stage) fetch_k(stage, stage * Tile::kTerms);
  await_previous_kernel();
  admit_next_kernel();
#pragma unroll
  for (int stage = 0; stage < Tile::kStages - 1; ++stage) fetch_x(stage, stage * Tile::kTerms);
  int stopped = 0;
  while (stopped < pairs && !step.is_running(first_pair + stopped)) ++stopped;
  if (stopped == pairs) return await_copies<0>();

  const int slice = threadIdx.x / Group::kLanes % Tile::kSlices;
  const int patch_row = threadIdx.x / Group::kLanes / Tile::kSlices * Tile::Patch::kRows;
  const int slice_start = slice * Tile::Patch::kTerms;
  // A barrier sets all groups off together. Half refill the ring before their arithmetic and half
  // after, so that the arithmetic units are not all idle at once.
  const bool refills_first = threadIdx.x < kBlockThreads / 2;
  typename Tile::Patch patch;
  int stage = 0;
  int spent = Tile::kStages - 1;
#pragma unroll 1
  for (int start = 0; start < depth; start += Tile::kTerms) {
    const auto refill = [&] {
      fetch_k(spent, start + (Tile::kStages - 1) * Tile::kTerms);
      fetch_x(spent, start + (Tile::kStages - 1) * Tile::kTerms);
    };
    await_copies<Tile::kStages - 2>();
    __syncthreads();  // This stage has arrived, and the spent one has been read.
    if (refills_first) refill();
    if (start + slice_start < depth) {
      patch.add(shared.ring[stage].k + patch_row, shared.ring[stage].x, slice_start);
    }
    if (!refills_first) refill();
    spent = stage;
    stage = stage + 1 == Tile::kStages ? 0 : stage + 1;
  }

  __syncthreads();  // The ring has been read, and the slices' sums may take its place.
  patch.store(shared.slice_sums[slice], patch_row);
  __syncthreads();  // Every slice's sums are written.
#pragma unroll
  for (int i = 0; i < kBins; ++i) {
    if (!has_bin(i) || !step.is_running(first_pair + pair(i))) continue;
    typename Tile::Sum sum = shared.slice_sums[0][pair(i)][row];
#pragma unroll
    for (int s = 1; s < Tile::kSlices; ++s) sum.merge(shared.slice_sums[s][pair(i)][row]);
    step.commit(first_pair + pair(i), first_row + row, masses[i], sum);
  }
}

template <typename Tile>
__global__ void KM_LAUNCH_BOUNDS(kBlockThreads, Tile::kResident)
    tiles_kernel(const HalfStep<typename Tile::T> step) {
  extern __shared__ Packet tile_memory[];
  if constexpr (Tile::Patch::kCompiled) {
    update_tile<Tile>(step, *reinterpret_cast<typename Tile::Shared*>(tile_memory));
  }
}

template <typename Tile>
km_status launch_by_tiles(Chain& chain, const HalfStep<typename Tile::T>& step) {
  constexpr int kBytes = sizeof(typename Tile::Shared);
#if !defined(__HIP__)
  if (kBytes > 48 * 1024) {  // More has to be asked for.
    KM_TRY(runtime_status(cudaFuncSetAttribute(
        tiles_kernel<Tile>, cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes)));
  }
#endif
  const Grid grid{Tile::count(step.rows, step.pairs), kBlockThreads, kBytes};
  return chain.launch(tiles_kernel<Tile>, grid, step);
}

}  // namespace km::sinkhorn

#endif
