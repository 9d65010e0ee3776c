// Element types and scalar arithmetic, the same on the host, CUDA and HIP.
//
// The 16-bit types are plain bit patterns. The vendors' half-precision headers are slow to compile,
// differ between releases, and change meaning under PyTorch's -D__CUDA_NO_HALF_* flags.
#ifndef KM_COMMON_ELEMENT_H
#define KM_COMMON_ELEMENT_H

#include <math.h>
#include <string.h>

#include "km/common.h"

// KM_INLINE marks code that runs where the arrays are: on the device in a .cu file, and on the host
// in a .cpp file.
#if defined(__HIP__)
#include <hip/hip_runtime.h>
#endif
#if defined(__HIP__) || defined(__CUDACC__)
#define KM_INLINE __device__ __forceinline__
#else
#define KM_INLINE inline
#endif

namespace km {

struct Half {
  uint16_t bits;
};

struct BFloat16 {
  uint16_t bits;
};

template <typename To, typename From>
KM_INLINE To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

KM_INLINE float widen(float x) { return x; }
KM_INLINE double widen(double x) { return x; }
KM_INLINE float widen(BFloat16 x) { return same_bits<float>(uint32_t{x.bits} << 16); }

KM_INLINE float widen(Half x) {
#if defined(__HIP__)
  return static_cast<float>(same_bits<_Float16>(x.bits));
#elif defined(__CUDACC__)
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
#else
  const uint32_t magnitude = x.bits & 0x7fffu;
  float wide;
  if (magnitude >= 0x7c00u) {  // Infinity or NaN.
    wide = same_bits<float>(0x7f800000u | magnitude << 13);
  } else if (magnitude >= 0x0400u) {  // Normal: move the exponent's bias from 15 to 127.
    wide = same_bits<float>((magnitude << 13) + (112u << 23));
  } else {
    wide = static_cast<float>(magnitude) * 0x1p-24f;
  }
  return x.bits & 0x8000u ? -wide : wide;
#endif
}

// Drops the low `count` bits, rounding to nearest and ties to even.
KM_INLINE uint32_t round_off(uint32_t bits, int count) {
  return (bits + (1u << (count - 1)) - 1u + (bits >> count & 1u)) >> count;
}

KM_INLINE void store(float* to, float x) { *to = x; }
KM_INLINE void store(double* to, double x) { *to = x; }

KM_INLINE void store(BFloat16* to, float x) {
  to->bits = static_cast<uint16_t>(x != x ? 0x7fffu : round_off(same_bits<uint32_t>(x), 16));
}

KM_INLINE void store(Half* to, float x) {
#if defined(__HIP__)
  to->bits = same_bits<uint16_t>(static_cast<_Float16>(x));
#elif defined(__CUDACC__)
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(to->bits) : "f"(x));
#else
  const float size = fabsf(x);
  uint32_t magnitude;
  if (x != x) {
    magnitude = 0x7fffu;
  } else if (size >= 0x1p16f) {
    magnitude = 0x7c00u;
  } else if (size >= 0x1p-14f) {  // Normal. A carry out of the fraction lands in the exponent.
    magnitude = round_off(same_bits<uint32_t>(size) - (112u << 23), 13);
  } else {  // Subnormal. Floats from 0.5 up are 2^-24 apart, so the addition does the rounding.
    magnitude = same_bits<uint32_t>(size + 0.5f) - same_bits<uint32_t>(0.5f);
  }
  to->bits = static_cast<uint16_t>((same_bits<uint32_t>(x) >> 16 & 0x8000u) | magnitude);
#endif
}

template <typename T>
struct WideOf {
  using Type = float;
};
template <>
struct WideOf<double> {
  using Type = double;
};

// The type in which arithmetic on T is done.
template <typename T>
using Wide = typename WideOf<T>::Type;

KM_INLINE float exponential(float x) { return expf(x); }
KM_INLINE double exponential(double x) { return exp(x); }
KM_INLINE float logarithm(float x) { return logf(x); }
KM_INLINE double logarithm(double x) { return log(x); }
KM_INLINE float round_down(float x) { return floorf(x); }
KM_INLINE double round_down(double x) { return floor(x); }
KM_INLINE float multiply_add(float x, float y, float z) { return fmaf(x, y, z); }
KM_INLINE double multiply_add(double x, double y, double z) { return fma(x, y, z); }

}  // namespace km

#endif
