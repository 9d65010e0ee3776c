// Everything that differs between CUDA and HIP: the runtime, launches and lane exchanges.
#ifndef KM_COMMON_GPU_H
#define KM_COMMON_GPU_H

// KM_RUNTIME(Success) is the runtime's own name for Success. The sources so compile as HIP whether
// or not hipify has rewritten them.
#if defined(__HIP__)
#include <hip/hip_runtime.h>
#define KM_RUNTIME(name) hip##name
#else
#include <cuda_runtime.h>
#define KM_RUNTIME(name) cuda##name
#endif

// A kernel's threads a block, and how many blocks its registers must leave room for on a
// multiprocessor. HIP gives the second number another meaning.
#if defined(__HIP__)
#define KM_LAUNCH_BOUNDS(threads, blocks) __launch_bounds__(threads)
#else
#define KM_LAUNCH_BOUNDS(threads, blocks) __launch_bounds__(threads, blocks)
#endif

#include "checks.h"
#include "element.h"
#include "grid_limit.h"

namespace km {

using Stream = KM_RUNTIME(Stream_t);

constexpr int kBlockThreads = 256;

KM_INLINE int64_t thread_index() { return int64_t{blockIdx.x} * kBlockThreads + threadIdx.x; }
KM_INLINE int64_t thread_count() { return int64_t{gridDim.x} * kBlockThreads; }

// kWidth neighbouring threads that pass values round. Every thread of the warp must take part.
template <int kWidth>
struct Lanes {
  static KM_INLINE int lane() { return static_cast<int>(threadIdx.x % kWidth); }

  // The x of lane `source`, which is taken modulo kWidth.
  template <typename T>
  static KM_INLINE T from(int source, T x) {
#if defined(__HIP__)
    return __shfl(x, source & (kWidth - 1), kWidth);
#else
    return __shfl_sync(0xffffffffu, x, source, kWidth);
#endif
  }

  // The x of the lane whose number differs in `bits`.
  template <typename T>
  static KM_INLINE T across(int bits, T x) {
#if defined(__HIP__)
    return __shfl_xor(x, bits, kWidth);
#else
    return __shfl_xor_sync(0xffffffffu, x, bits);
#endif
  }
};

// 32 neighbouring threads that share one item of work: a whole warp, or half a wave of 64.
// All of them must reach a reduction together, and all get the same result.
struct Group {
  static constexpr int kLanes = 32;

  static KM_INLINE int lane() { return static_cast<int>(threadIdx.x % kLanes); }
  static KM_INLINE int64_t index() { return thread_index() / kLanes; }
  static KM_INLINE int64_t count() { return thread_count() / kLanes; }

  template <typename T>
  static KM_INLINE T sum(T x) {
    for (int distance = kLanes / 2; distance > 0; distance /= 2) {
      x += Lanes<kLanes>::across(distance, x);
    }
    return x;
  }

  // No lane's x may be NaN.
  template <typename T>
  static KM_INLINE T largest(T x) {
    for (int distance = kLanes / 2; distance > 0; distance /= 2) {
      const T other = Lanes<kLanes>::across(distance, x);
      if (other > x) x = other;
    }
    return x;
  }
};

// Orders the shared-memory accesses of a warp's threads, all of which must call it.
KM_INLINE void sync_warp() {
#if defined(__HIP__)
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
#else
  __syncwarp();
#endif
}

KM_INLINE void atomic_add(float* to, float x) { atomicAdd(to, x); }

KM_INLINE void atomic_add(double* to, double x) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 600
  using Bits = unsigned long long;
  Bits* const word = reinterpret_cast<Bits*>(to);
  Bits seen = *word;
  Bits expected;
  do {
    expected = seen;
    seen = atomicCAS(word, expected, same_bits<Bits>(same_bits<double>(expected) + x));
  } while (seen != expected);
#else
  atomicAdd(to, x);
#endif
}

inline km_status runtime_status(KM_RUNTIME(Error_t) error) {
  if (error == KM_RUNTIME(Success)) return kSuccess;
  return {KM_DEVICE_ERROR, KM_RUNTIME(GetErrorString)(error)};
}

template <typename... Parameters, typename... Arguments>
km_status launch_blocks(void (*kernel)(Parameters...), dim3 grid, int threads, Stream stream,
                        const Arguments&... arguments) {
  const dim3 block(threads);
  kernel<<<grid, block, 0, stream>>>(arguments...);
  return runtime_status(KM_RUNTIME(GetLastError)());
}

// Launches `kernel` with a thread for each of `items`, as far as a grid allows.
template <typename... Parameters, typename... Arguments>
km_status launch_threads(void (*kernel)(Parameters...), int64_t items, Stream stream,
                         const Arguments&... arguments) {
  if (items == 0) return kSuccess;
  const int64_t wanted = (items + kBlockThreads - 1) / kBlockThreads;
  const dim3 grid(static_cast<unsigned>(limited_grid(wanted)));
  return launch_blocks(kernel, grid, kBlockThreads, stream, arguments...);
}

// Launches `kernel` with a Group for each of `items`, as far as a grid allows.
template <typename... Parameters, typename... Arguments>
km_status launch_groups(void (*kernel)(Parameters...), int64_t items, Stream stream,
                        const Arguments&... arguments) {
  return launch_threads(kernel, items * Group::kLanes, stream, arguments...);
}

inline km_status clear(void* array, size_t bytes, Stream stream) {
  if (bytes == 0) return kSuccess;
  return runtime_status(KM_RUNTIME(MemsetAsync)(array, 0, bytes, stream));
}

inline km_status is_capturing(Stream stream, bool* capturing) {
  KM_RUNTIME(StreamCaptureStatus) state;
  KM_TRY(runtime_status(KM_RUNTIME(StreamIsCapturing)(stream, &state)));
  *capturing = state != KM_RUNTIME(StreamCaptureStatusNone);
  return kSuccess;
}

// Waits for the stream, and copies one value to the host.
template <typename T>
km_status read_back(const T* on_device, T* on_host, Stream stream) {
  KM_TRY(runtime_status(KM_RUNTIME(MemcpyAsync)(on_host, on_device, sizeof(T),
                                                KM_RUNTIME(MemcpyDeviceToHost), stream)));
  return runtime_status(KM_RUNTIME(StreamSynchronize)(stream));
}

}  // namespace km

#endif
