// Arithmetic on the numbers of a solve, which are plain in the scaling form and logarithms in the
// log form. Those are to base 2, for which a GPU has an instruction.
#ifndef KM_SINKHORN_FORM_H
#define KM_SINKHORN_FORM_H

#include "../common/element.h"

namespace km::sinkhorn {

KM_INLINE float power_of_two(float x) { return exp2f(x); }
KM_INLINE double power_of_two(double x) { return exp2(x); }
KM_INLINE float binary_log(float x) { return log2f(x); }
KM_INLINE double binary_log(double x) { return log2(x); }

template <typename T>
struct Form {
  bool in_logs;

  // Also the scaling of a bin that takes no part.
  KM_INLINE T zero() const { return in_logs ? T(-INFINITY) : T(0); }
  KM_INLINE T one() const { return in_logs ? T(0) : T(1); }
  KM_INLINE T times(T x, T y) const { return in_logs ? x + y : x * y; }
  KM_INLINE T plain(T x) const { return in_logs ? power_of_two(x) : x; }

  KM_INLINE T exp(T exponent) const {
    return in_logs ? exponent * T(1.4426950408889634074) : exponential(exponent);
  }

  KM_INLINE T natural_log(T x) const {
    return in_logs ? x * T(0.69314718055994530942) : logarithm(x);
  }

  // The scaling that gives a bin its plain `mass`, when its terms add up to `sum`.
  KM_INLINE T quotient(T mass, T sum) const {
    if (mass == 0) return zero();
    if (!in_logs) return mass / sum;
    return sum == zero() && mass > 0 ? zero() : binary_log(mass) - sum;
  }

  // How far such a bin is from its `mass` under `scaling`.
  KM_INLINE T error(T mass, T sum, T scaling) const {
    const T excess = plain(times(scaling, sum)) - mass;
    return excess < 0 ? -excess : excess;
  }
};

}  // namespace km::sinkhorn

#endif
