// A half-step with a group for each row of each pair. It takes any size and dtype, and its order of
// summing does not depend on the batch.
#ifndef KM_SINKHORN_BY_ROWS_H
#define KM_SINKHORN_BY_ROWS_H

#include "chain.h"
#include "half_step.h"

namespace km::sinkhorn {

constexpr int kRowStride = Group::kLanes * kVector;

// A lane loads kLoads vectors of each operand at once.
template <typename Sum, int kLoads, typename T = typename Sum::Number>
__global__ void KM_LAUNCH_BOUNDS(kBlockThreads, kLoads == 1 ? 3 : 2)
    rows_kernel(const HalfStep<T> step) {
  const auto load = [&](T* to, const T* row, int64_t start) {
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      const int64_t at = start + i * kRowStride + Group::lane() * kVector;
      load_vector(to + i * kVector, row + at, at < step.depth, Sum::form().zero());
    }
  };

  // Neighbouring groups take the same row for different pairs, and so share it in the cache.
  for (int64_t item = Group::index(); item < step.pairs * step.rows; item += Group::count()) {
    const int64_t pair = item % step.pairs;
    const int64_t row = item / step.pairs;
    const T mass = step.mass(pair, row);
    T k[kLoads * kVector];
    T x[kLoads * kVector];
    load(k, step.matrix + row * step.depth, 0);
    await_previous_kernel();
    admit_next_kernel();
    if (!step.is_running(pair)) continue;

    Sum sum = Sum::empty();
    for (int64_t start = 0; start < step.depth; start += kLoads * kRowStride) {
      if (start > 0) load(k, step.matrix + row * step.depth, start);
      load(x, step.operands + pair * step.depth, start);
      sum.template add<kLoads * kVector>(k, x);
    }
    sum = sum.over_group();
    if (Group::lane() == 0) step.commit(pair, row, mass, sum);
  }
}

template <typename Sum, typename T>
km_status launch_by_rows(Chain& chain, const HalfStep<T>& step) {
  const int64_t blocks = ceil_div(step.pairs * step.rows, kBlockThreads / Group::kLanes);
  // A row's time is mostly the latency of its loads, so a long one makes many at once. In f64 the
  // registers are better spent on more groups.
  auto kernel = rows_kernel<Sum, 1>;
  if constexpr (sizeof(T) == 4) {
    if (step.depth > 2 * kRowStride) kernel = rows_kernel<Sum, 8>;
  }
  return chain.launch(kernel, strided(blocks), step);
}

}  // namespace km::sinkhorn

#endif
