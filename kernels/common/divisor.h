// Division by a number that the host knows. A GPU has no integer divider, and takes about twenty
// instructions over 32 bits and a hundred over 64.
#ifndef KM_COMMON_DIVISOR_H
#define KM_COMMON_DIVISOR_H

#include "gpu.h"

namespace km {

// Granlund and Montgomery's method. U is uint32_t or uint64_t, and no operand may set its top bit.
template <typename U>
class Divisor {
 public:
  struct Result {
    U quotient;
    U remainder;
  };

  explicit Divisor(int64_t divisor) : divisor_(static_cast<U>(divisor)) {
    while ((U{1} << shift_) < divisor_) ++shift_;
    // Long division of (2^shift - divisor) * 2^bits, which fits no integer type.
    U rest = (U{1} << shift_) - divisor_;
    for (size_t bit = 0; bit < 8 * sizeof(U); ++bit) {
      const bool fits = 2 * rest >= divisor_;
      multiplier_ = 2 * multiplier_ + fits;
      rest = 2 * rest - (fits ? divisor_ : 0);
    }
    ++multiplier_;
  }

  KM_INLINE U value() const { return divisor_; }

  KM_INLINE Result divide(U dividend) const {
    const U quotient = (high_product(dividend, multiplier_) + dividend) >> shift_;
    return {quotient, dividend - quotient * divisor_};
  }

 private:
  static KM_INLINE uint32_t high_product(uint32_t x, uint32_t y) { return __umulhi(x, y); }
  static KM_INLINE uint64_t high_product(uint64_t x, uint64_t y) { return __umul64hi(x, y); }

  U divisor_;
  U multiplier_ = 0;
  int shift_ = 0;
};

}  // namespace km

#endif
