// A patch of a tile in the scaling form, on Hopper's f64 tensor cores. CUDA only.
//
// They multiply as fast as its f32 units, from far fewer instructions and loads, and unlike TF32
// they lose no bit of an f32 operand. Most other GPUs are slow in f64, and get no code.
#ifndef KM_SINKHORN_TENSOR_PATCH_H
#define KM_SINKHORN_TENSOR_PATCH_H

#include "by_tiles.h"
#include "sums.h"

namespace km::sinkhorn {

template <typename T, int kRowCount, int kPairCount>
struct TensorPatch {
  using Sum = PlainSum<T>;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 900
  static constexpr bool kCompiled = true;
#else
  static constexpr bool kCompiled = false;
#endif
  static constexpr int kRows = kRowCount;
  static constexpr int kPairs = kPairCount;
  static constexpr int kTerms = 128 / sizeof(T);
  static constexpr int kPadding = sizeof(T) == 4 ? 16 : 2;
  double sums[kRows / 16][kPairs / 8][4] = {};

  // The instruction wants every 4th term in a lane. The order of terms is free as long as both
  // operands agree, so a lane takes 4 neighbours, with one load.
  template <typename Row>
  KM_INLINE void add(const Row* matrix, const Row* operands, int start) {
#pragma unroll
    for (int done = 0; done < kTerms; done += 4 * kVector) {
      const int term = start + done + lane_in_quad() * kVector;
      double x[kPairs / 8][kVector];
#pragma unroll
      for (int p = 0; p < kPairs / 8; ++p) load(x[p], operands[8 * p + quad()] + term);
#pragma unroll
      for (int r = 0; r < kRows / 16; ++r) {
        double upper[kVector];
        double lower[kVector];
        load(upper, matrix[16 * r + quad()] + term);
        load(lower, matrix[16 * r + 8 + quad()] + term);
#pragma unroll
        for (int i = 0; i < kVector; i += 2) {
#pragma unroll
          for (int p = 0; p < kPairs / 8; ++p) multiply(sums[r][p], upper + i, lower + i, x[p] + i);
        }
      }
    }
  }

  template <typename Row>
  KM_INLINE void store(Row* to, int first_row) const {
#pragma unroll
    for (int r = 0; r < kRows / 16; ++r) {
#pragma unroll
      for (int p = 0; p < kPairs / 8; ++p) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const int pair = 8 * p + 2 * lane_in_quad() + i % 2;
          const int row = 16 * r + 8 * (i / 2) + quad();
          to[pair][first_row + row] = {static_cast<T>(sums[r][p][i])};
        }
      }
    }
  }

 private:
  static KM_INLINE void load(double* to, const T* from) {
    T stored[kVector];
    load_vector(stored, from);
#pragma unroll
    for (int i = 0; i < kVector; ++i) to[i] = stored[i];
  }

  // Adds 8 terms to the sums of 16 rows for 8 pairs. A lane brings 2 terms of its quad's row among
  // the `upper` 8, of its row among the `lower` 8, and of its pair.
  static KM_INLINE void multiply(double* sum, const double* upper, const double* lower,
                                 const double* x) {
    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+d"(sum[0]), "+d"(sum[1]), "+d"(sum[2]), "+d"(sum[3])
        : "d"(upper[0]), "d"(lower[0]), "d"(upper[1]), "d"(lower[1]), "d"(x[0]), "d"(x[1]));
  }
};

}  // namespace km::sinkhorn

#endif
