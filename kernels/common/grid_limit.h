// The most blocks that a launch may have.
#ifndef KM_COMMON_GRID_LIMIT_H
#define KM_COMMON_GRID_LIMIT_H

#include <atomic>
#include <cstdint>

namespace km {

// HIP limits a grid to 2^32 threads.
constexpr int64_t kMaxBlocks = int64_t{1} << 20;

// The limit for kernels that stride over what their grid leaves. Tests lower it, since otherwise no
// such loop goes round twice below 2^28 threads.
__attribute__((visibility("hidden"))) inline std::atomic<int64_t> grid_limit{kMaxBlocks};

inline int64_t limited_grid(int64_t blocks) {
  const int64_t limit = grid_limit.load(std::memory_order_relaxed);
  return blocks < limit ? blocks : limit;
}

}  // namespace km

#endif
