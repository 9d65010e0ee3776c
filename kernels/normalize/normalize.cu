// Normalize on CUDA and HIP.
#include "../common/gpu.h"
#include "arguments.h"
#include "pixel.h"

namespace km::normalize {

// A run of channels and their statistics, small enough to be a launch argument. An image with more
// channels takes a launch for each run.
struct Channels {
  static constexpr int kCapacity = 64;

  int64_t first;
  int64_t count;
  float mean[kCapacity];
  float stddev[kCapacity];
};

// A thread for each output in the run of channels.
template <typename In, typename Out>
__global__ void normalize_kernel(const In* input, Out* output, const Extents extents,
                                 const Channels run, const int64_t count) {
  for (int64_t i = thread_index(); i < count; i += thread_count()) {
    const int64_t plane = i / extents.inner;
    const int64_t c = plane % run.count;
    normalize_element(input, output, extents, plane / run.count, run.first + c, i % extents.inner,
                      run.mean[c], run.stddev[c]);
  }
}

template <typename In, typename Out>
km_status launch(const Args& args, Stream stream) {
  if (element_count(args) == 0) return kSuccess;
  Extents extents = output_extents<In>(args);
  if (sizeof(In) != 1 && args.mean_count == 1 && args.stddev_count == 1) {
    extents = {1, 1, element_count(args)};  // Channels make no difference, so one launch will do.
  }
  for (int64_t first = 0; first < extents.channels; first += Channels::kCapacity) {
    const int64_t left = extents.channels - first;
    Channels run{first, left < Channels::kCapacity ? left : Channels::kCapacity, {}, {}};
    for (int64_t c = 0; c < run.count; ++c) {
      run.mean[c] = mean_of(args, first + c);
      run.stddev[c] = stddev_of(args, first + c);
    }
    const int64_t count = extents.outer * run.count * extents.inner;
    KM_TRY(launch_threads(normalize_kernel<In, Out>, count, stream,
                          static_cast<const In*>(args.input), static_cast<Out*>(args.output),
                          extents, run, count));
  }
  return kSuccess;
}

}  // namespace km::normalize

using namespace km::normalize;

km_status km_normalize(const Args* args, void* stream) {
  KM_TRY(check(args, /*from_u8=*/false));
  return with_element_type(args->dtype, [&](auto element) {
    return launch<decltype(element), decltype(element)>(*args, static_cast<km::Stream>(stream));
  });
}

km_status km_normalize_u8(const Args* args, void* stream) {
  KM_TRY(check(args, /*from_u8=*/true));
  return with_element_type(args->dtype, [&](auto element) {
    return launch<uint8_t, decltype(element)>(*args, static_cast<km::Stream>(stream));
  });
}
