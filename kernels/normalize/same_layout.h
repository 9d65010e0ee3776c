// The kernels whose output has the layout and dtype of their input, and may be that input.
#ifndef KM_NORMALIZE_SAME_LAYOUT_H
#define KM_NORMALIZE_SAME_LAYOUT_H

#include "../common/divisor.h"
#include "../common/gpu.h"
#include "../common/pack.h"
#include "channels.h"
#include "pixel.h"

namespace km::normalize {

// A thread for each of the `count` outputs in the run of channels.
template <typename T>
__global__ void element_kernel(const T* input, T* output, const Extents extents, const Channels run,
                               const Divisor<uint64_t> inner, const Divisor<uint64_t> channels,
                               const int64_t count) {
  for (int64_t at = thread_index(); at < count; at += thread_count()) {
    const auto [plane, i] = inner.divide(at);
    const auto [outer, c] = channels.divide(plane);
    normalize_element(input, output, extents, outer, run.first + c, i, run.of[c].mean,
                      run.of[c].stddev);
  }
}

// A thread for each 16 bytes of the flat array, so neither the layout nor the size of a plane
// affects how memory is accessed. `run` holds every channel.
template <typename T>
__global__ void __launch_bounds__(kBlockThreads)
    pack_kernel(const T* input, T* output, const Channels run, const Divisor<uint64_t> inner,
                const Divisor<uint64_t> channels, const int64_t count) {
  constexpr int kSize = Pack<T>::kSize;
#pragma unroll 1
  for (int64_t first = thread_index() * kSize; first < count; first += thread_count() * kSize) {
    const auto [plane, i] = inner.divide(first);
    int c = static_cast<int>(channels.divide(plane).remainder);
    // Counts down the elements left in this channel. More than a pack's make no difference.
    const auto capped = [](uint64_t n) { return static_cast<int>(n < kSize ? n : kSize); };
    int left = capped(inner.value() - i);
    const auto next = [&](float x) {
      const Statistics statistics = run.of[c];
      if (--left == 0) {
        left = capped(inner.value());
        c = c + 1 < run.count ? c + 1 : 0;
      }
      return (x - statistics.mean) / statistics.stddev;
    };
    if (first + kSize <= count) {
      const auto pack = Pack<T>::read(input + first);
      float results[kSize];
#pragma unroll
      for (int k = 0; k < kSize; ++k) results[k] = next(pack[k]);
      Pack<T>::rounded(results).write(output + first);
    } else {
#pragma unroll 1
      for (int64_t at = first; at < count; ++at) store(output + at, next(widen(input[at])));
    }
  }
}

template <typename T>
km_status launch_same_layout(const Args& args, Stream stream) {
  const int64_t elements = element_count(args);
  const T* const input = static_cast<const T*>(args.input);
  T* const output = static_cast<T*>(args.output);
  Extents extents = output_extents<T>(args);
  if (args.mean_count == 1 && args.stddev_count == 1) {
    extents = {1, 1, elements};  // Channels make no difference, so one launch will do.
  }
  const Divisor<uint64_t> inner(extents.inner);
  if (extents.channels <= Channels::kCapacity && is_aligned(input, kWidestAccess) &&
      is_aligned(output, kWidestAccess)) {
    const int64_t packs = (elements + Pack<T>::kSize - 1) / Pack<T>::kSize;
    return launch_threads(pack_kernel<T>, packs, stream, input, output,
                          Channels::from(args, 0, extents.channels), inner,
                          Divisor<uint64_t>(extents.channels), elements);
  }
  for (int64_t first = 0; first < extents.channels; first += Channels::kCapacity) {
    const Channels run = Channels::from(args, first, extents.channels);
    const int64_t count = extents.outer * run.count * extents.inner;
    KM_TRY(launch_threads(element_kernel<T>, count, stream, input, output, extents, run, inner,
                          Divisor<uint64_t>(run.count), count));
  }
  return kSuccess;
}

}  // namespace km::normalize

#endif
