// The statistics as they travel to the GPU.
#ifndef KM_NORMALIZE_CHANNELS_H
#define KM_NORMALIZE_CHANNELS_H

#include "arguments.h"

namespace km::normalize {

struct alignas(8) Statistics {
  float mean;
  float stddev;
};

// A run of channels, small enough to be a launch argument. An image with more channels takes a
// launch for each run.
struct Channels {
  static constexpr int kCapacity = 64;

  int64_t first;
  int count;
  Statistics of[kCapacity];

  static Channels from(const Args& args, int64_t first, int64_t channels) {
    const int64_t left = channels - first;
    Channels run{first, static_cast<int>(left < kCapacity ? left : kCapacity), {}};
    for (int c = 0; c < run.count; ++c) {
      run.of[c] = {mean_of(args, first + c), stddev_of(args, first + c)};
    }
    return run;
  }
};

}  // namespace km::normalize

#endif
