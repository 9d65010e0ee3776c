// Installed as thrust/complex.h. PyTorch's headers need this one header of rocThrust, which is in
// neither registry. The rest stays absent, so that code which uses it is reported as not checked.
#pragma once

#include <hip/hip_runtime.h>

#include <complex>

namespace thrust {

template <class T>
struct alignas(2 * sizeof(T)) complex {
  complex() = default;
  __host__ __device__ complex(const T& real, const T& imag = T()) : real_(real), imag_(imag) {}
  template <class U>
  __host__ __device__ complex(const complex<U>& z) : real_(z.real()), imag_(z.imag()) {}
  __host__ __device__ complex(const std::complex<T>& z) : real_(z.real()), imag_(z.imag()) {}

  __host__ __device__ T real() const { return real_; }
  __host__ __device__ T imag() const { return imag_; }
  __host__ __device__ std::complex<T> standard() const { return {real_, imag_}; }

 private:
  T real_, imag_;
};

#define KERNEL_MATRIX_FORWARD(result, name)              \
  template <class T>                                     \
  __host__ __device__ result name(const complex<T>& z) { \
    return std::name(z.standard());                      \
  }
KERNEL_MATRIX_FORWARD(T, abs)
KERNEL_MATRIX_FORWARD(T, arg)
KERNEL_MATRIX_FORWARD(complex<T>, log)
KERNEL_MATRIX_FORWARD(complex<T>, log10)
KERNEL_MATRIX_FORWARD(complex<T>, sqrt)
KERNEL_MATRIX_FORWARD(complex<T>, sin)
KERNEL_MATRIX_FORWARD(complex<T>, cos)
KERNEL_MATRIX_FORWARD(complex<T>, tan)
KERNEL_MATRIX_FORWARD(complex<T>, asin)
KERNEL_MATRIX_FORWARD(complex<T>, acos)
KERNEL_MATRIX_FORWARD(complex<T>, atan)
KERNEL_MATRIX_FORWARD(complex<T>, sinh)
KERNEL_MATRIX_FORWARD(complex<T>, cosh)
KERNEL_MATRIX_FORWARD(complex<T>, tanh)
KERNEL_MATRIX_FORWARD(complex<T>, asinh)
KERNEL_MATRIX_FORWARD(complex<T>, acosh)
KERNEL_MATRIX_FORWARD(complex<T>, atanh)
#undef KERNEL_MATRIX_FORWARD

// std::polar, and so std::exp, has an assertion that device code cannot call.
template <class T>
__host__ __device__ complex<T> polar(const T& radius, const T& angle = T()) {
  return {radius * std::cos(angle), radius * std::sin(angle)};
}

template <class T>
__host__ __device__ complex<T> exp(const complex<T>& z) {
  return polar(std::exp(z.real()), z.imag());
}

template <class T, class U>
__host__ __device__ complex<decltype(T() * U())> pow(const complex<T>& x, const complex<U>& y) {
  using Wide = complex<decltype(T() * U())>;
  return exp(Wide(Wide(y).standard() * std::log(Wide(x).standard())));
}

template <class T, class U>
__host__ __device__ complex<decltype(T() * U())> pow(const complex<T>& x, const U& y) {
  return pow(x, complex<U>(y));
}

template <class T, class U>
__host__ __device__ complex<decltype(T() * U())> pow(const T& x, const complex<U>& y) {
  return pow(complex<T>(x), y);
}

}  // namespace thrust
