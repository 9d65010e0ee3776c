// The normalisation of one element, for the CPU and the GPU alike.
#ifndef KM_NORMALIZE_PIXEL_H
#define KM_NORMALIZE_PIXEL_H

#include "../common/element.h"
#include "arguments.h"

namespace km::normalize {

// Writes output[o, c, i]. `input` may equal `output`.
template <typename In, typename Out>
KM_INLINE void normalize_element(const In* input, Out* output, const Extents& extents, int64_t o,
                                 int64_t c, int64_t i, float mean, float stddev) {
  const int64_t at = (o * extents.channels + c) * extents.inner + i;
  float x;
  if constexpr (sizeof(In) == 1) {
    x = static_cast<float>(input[(o * extents.inner + i) * extents.channels + c]) / 255.0f;
  } else {
    x = widen(input[at]);
  }
  store(output + at, (x - mean) / stddev);
}

}  // namespace km::normalize

#endif
