// Chooses the kernels of an iteration from the problem's sizes and the GPU.
#ifndef KM_SINKHORN_ITERATION_H
#define KM_SINKHORN_ITERATION_H

#include <algorithm>
#include <type_traits>

#include "by_rows.h"
#include "by_sweep.h"
#include "by_tiles.h"
#include "scalar_patch.h"
#if !defined(__HIP__)
#include "tensor_patch.h"
#endif

namespace km::sinkhorn {

// Small, so that a few pairs fill the GPU, and within the 48 KiB of shared memory that all have.
template <typename Sum>
using ScalarTile = Tile<ScalarPatch<Sum, 16, 8>, 1, 3, 3>;

// Tiles need a few pairs and bins to pay. They also index in 32 bits, and need a block each.
inline bool suits_tiles(const ForwardArgs& args, int fewest_pairs) {
  const int64_t shorter = std::min(args.source_bins, args.target_bins);
  const int64_t longer = std::max(args.source_bins, args.target_bins);
  return args.batch >= fewest_pairs && shorter >= 8 && longer <= 1 << 24 &&
         ScalarTile<PlainSum<float>>::count(longer, args.batch) <= 1 << 23;
}

#if !defined(__HIP__)
using SmallTile = Tile<TensorPatch<float, 16, 8>, 1, 4, 2>;
using MediumTile = Tile<TensorPatch<float, 32, 16>, 1, 3, 1>;
using LargeTile = Tile<TensorPatch<float, 32, 32>, 2, 3, 1>;
using DoubleTile = Tile<TensorPatch<double, 32, 16>, 1, 3, 1>;

// The clock cycles that one term of every sum takes. In a cycle a multiprocessor does 128
// multiplications, or gets about 6 numbers from the L2 cache.
template <typename Tile>
int64_t cycles(const Chain& chain, const HalfStep<float>& step) {
  const int64_t turns = ceil_div(Tile::count(step.rows, step.pairs), chain.processors());
  return turns * (Tile::kRows * Tile::kPairs / 128 + (Tile::kRows + Tile::kPairs) / 6);
}

// A larger tile loads less for each product, but leaves multiprocessors idle sooner.
inline km_status launch_on_tensor_cores(Chain& chain, const HalfStep<float>& step) {
  const int64_t small = cycles<SmallTile>(chain, step);
  const int64_t medium = cycles<MediumTile>(chain, step);
  const int64_t large = cycles<LargeTile>(chain, step);
  if (large < std::min(small, medium)) return launch_by_tiles<LargeTile>(chain, step);
  if (medium < small) return launch_by_tiles<MediumTile>(chain, step);
  return launch_by_tiles<SmallTile>(chain, step);
}
#endif

template <typename Sum, typename T>
km_status launch_half_step(Chain& chain, const ForwardArgs& args, const HalfStep<T>& step) {
#if !defined(__HIP__)
  if constexpr (std::is_same_v<Sum, PlainSum<float>>) {
    if (chain.on_hopper() && suits_tiles(args, 4)) return launch_on_tensor_cores(chain, step);
  } else if constexpr (std::is_same_v<Sum, PlainSum<double>>) {
    if (chain.on_hopper() && suits_tiles(args, 8)) return launch_by_tiles<DoubleTile>(chain, step);
  }
#endif
  if constexpr (std::is_same_v<T, float>) {
    if (suits_tiles(args, 8)) return launch_by_tiles<ScalarTile<Sum>>(chain, step);
  }
  return launch_by_rows<Sum>(chain, step);
}

// Makes u of iteration `t`, unless t is 0, and then v of the next.
template <typename Sum, typename T>
km_status launch_iteration(Chain& chain, const ForwardArgs& args, const State<T>& state,
                           int64_t t) {
  if constexpr (std::is_same_v<T, float>) {
    if (suits_sweep(args)) return launch_sweep<Sum>(chain, args, state, t);
  }
  if (t > 0) KM_TRY(launch_half_step<Sum>(chain, args, row_step(args, state, t)));
  return launch_half_step<Sum>(chain, args, column_step(args, state, t));
}

}  // namespace km::sinkhorn

#endif
