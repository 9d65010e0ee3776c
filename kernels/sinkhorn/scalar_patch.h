// A patch of a tile in either form, on any GPU.
#ifndef KM_SINKHORN_SCALAR_PATCH_H
#define KM_SINKHORN_SCALAR_PATCH_H

#include "by_tiles.h"
#include "sums.h"

namespace km::sinkhorn {

// A lane has every 8th row for every 4th pair.
template <typename SumType, int kRowCount, int kPairCount>
struct ScalarPatch {
  using Sum = SumType;
  static constexpr bool kCompiled = true;
  static constexpr int kRows = kRowCount;
  static constexpr int kPairs = kPairCount;
  static constexpr int kTerms = 16;
  static constexpr int kPadding = 4;
  Sum sums[kRows / 8][kPairs / 4];

  KM_INLINE ScalarPatch() {
#pragma unroll
    for (auto& row : sums) {
#pragma unroll
      for (Sum& sum : row) sum = Sum::empty();
    }
  }

  template <typename Row>
  KM_INLINE void add(const Row* matrix, const Row* operands, int start) {
    float k[kRows / 8][kTerms];
#pragma unroll
    for (int r = 0; r < kRows / 8; ++r) load(k[r], matrix[8 * r + quad()] + start);
#pragma unroll
    for (int p = 0; p < kPairs / 4; ++p) {
      float x[kTerms];
      load(x, operands[4 * p + lane_in_quad()] + start);
#pragma unroll
      for (int r = 0; r < kRows / 8; ++r) sums[r][p].template add<kTerms>(k[r], x);
    }
  }

  template <typename Row>
  KM_INLINE void store(Row* to, int first_row) const {
#pragma unroll
    for (int r = 0; r < kRows / 8; ++r) {
#pragma unroll
      for (int p = 0; p < kPairs / 4; ++p) {
        to[4 * p + lane_in_quad()][first_row + 8 * r + quad()] = sums[r][p];
      }
    }
  }

 private:
  static KM_INLINE void load(float* to, const float* from) {
#pragma unroll
    for (int i = 0; i < kTerms; i += kVector) load_vector(to + i, from + i);
  }
};

}  // namespace km::sinkhorn

#endif
