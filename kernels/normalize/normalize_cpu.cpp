// Normalize on the host.
#include "arguments.h"
#include "pixel.h"

namespace km::normalize {
namespace {

template <typename In, typename Out>
km_status run(const Args& args) {
  if (element_count(args) == 0) return kSuccess;
  const Extents extents = output_extents<In>(args);
  const In* const input = static_cast<const In*>(args.input);
  Out* const output = static_cast<Out*>(args.output);
  for (int64_t o = 0; o < extents.outer; ++o) {
    for (int64_t c = 0; c < extents.channels; ++c) {
      const float mean = mean_of(args, c);
      const float stddev = stddev_of(args, c);
      for (int64_t i = 0; i < extents.inner; ++i) {
        normalize_element(input, output, extents, o, c, i, mean, stddev);
      }
    }
  }
  return kSuccess;
}

}  // namespace
}  // namespace km::normalize

using namespace km::normalize;

km_status km_normalize_cpu(const Args* args) {
  KM_TRY(check(args, /*from_u8=*/false));
  return with_element_type(
      args->dtype, [&](auto element) { return run<decltype(element), decltype(element)>(*args); });
}

km_status km_normalize_u8_cpu(const Args* args) {
  KM_TRY(check(args, /*from_u8=*/true));
  return with_element_type(args->dtype,
                           [&](auto element) { return run<uint8_t, decltype(element)>(*args); });
}
