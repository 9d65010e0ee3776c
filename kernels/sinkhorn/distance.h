// The rows' shares of the distance, and the plan. For a batch the first is as much work as a
// half-step, and is tiled like one.
#ifndef KM_SINKHORN_DISTANCE_H
#define KM_SINKHORN_DISTANCE_H

#include "chain.h"
#include "half_step.h"
#include "steps.h"
#include "sums.h"

namespace km::sinkhorn {

// A group takes kSide rows of kSide pairs, so that each load serves kSide terms. Past the last row
// or pair the first stands in, and its sums are dropped.
template <typename Sum, int kSide, typename T = typename Sum::Number>
__global__ void KM_LAUNCH_BOUNDS(kBlockThreads, 2) row_costs_kernel(const Solver<T, Group> solver) {
  const ForwardArgs& args = solver.args;
  const State<T>& state = solver.state;
  const Form<T> form = Sum::form();
  // Neighbouring groups take the same rows for different pairs, and so share them in the cache.
  const int64_t across = (args.batch + kSide - 1) / kSide;
  const int64_t down = (args.source_bins + kSide - 1) / kSide;
  for (int64_t item = Group::index(); item < down * across; item += Group::count()) {
    const int64_t first_pair = item % across * kSide;
    const int64_t first_row = item / across * kSide;
    const auto pair = [&](int p) { return first_pair + (first_pair + p < args.batch ? p : 0); };
    const auto row = [&](int r) { return first_row + (first_row + r < args.source_bins ? r : 0); };
    const T* last_v[kSide];
    T u[kSide][kSide];
    T sums[kSide][kSide] = {};
#pragma unroll
    for (int p = 0; p < kSide; ++p) {
      last_v[p] = solver.last_v(pair(p));
#pragma unroll
      for (int r = 0; r < kSide; ++r) u[p][r] = solver.u_of(pair(p))[row(r)];
    }

    for (int64_t j = Group::lane() * kVector; j < args.target_bins; j += Group::kLanes * kVector) {
      T k[kSide][kVector];
      T v[kSide][kVector];
      T prices[kSide][kVector];
#pragma unroll
      for (int s = 0; s < kSide; ++s) {
        load_vector(k[s], state.kernel + row(s) * state.padded_columns + j);
        load_vector(v[s], last_v[s] + j);
#pragma unroll
        for (int i = 0; i < kVector; ++i) {
          prices[s][i] = j + i < args.target_bins ? solver.cost(row(s), j + i) : 0;
        }
      }
#pragma unroll
      for (int n = 0; n < kSide * kSide * kVector; ++n) {
        const int p = n % kSide, r = n / kSide / kVector, i = n / kSide % kVector;
        const T moved = form.times(u[p][r], form.times(k[r][i], v[p][i]));
        sums[p][r] += (form.in_logs ? quick_power_of_two(moved) : moved) * charged(prices[r][i]);
      }
    }

#pragma unroll
    for (int n = 0; n < kSide * kSide; ++n) {
      const int p = n / kSide, r = n % kSide;
      const T sum = Group::sum(sums[p][r]);
      if (Group::lane() == 0 && first_pair + p < args.batch && first_row + r < args.source_bins) {
        state.row_cost[pair(p) * args.source_bins + row(r)] = sum;
      }
    }
  }
}

template <typename T>
__global__ void plan_kernel(const Solver<T, Group> solver) {
  const int64_t pairs = solver.args.batch;
  for (int64_t i = Group::index(); i < pairs * solver.args.source_bins; i += Group::count()) {
    solver.write_plan_row(i % pairs, i / pairs);
  }
}

template <typename Sum, typename T>
km_status launch_finish_rows(const ForwardArgs& args, const State<T>& state, Stream stream) {
  constexpr int kSide = sizeof(T) == 4 ? 4 : 1;
  const Solver<T, Group> solver{args, state};
  const int64_t squares = ceil_div(args.batch, kSide) * ceil_div(args.source_bins, kSide);
  KM_TRY(launch_groups(row_costs_kernel<Sum, kSide>, squares, stream, solver));
  if (args.plan == nullptr) return kSuccess;
  return launch_groups(plan_kernel<T>, args.batch * args.source_bins, stream, solver);
}

}  // namespace km::sinkhorn

#endif
