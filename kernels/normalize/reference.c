#include "reference.h"

static int64_t position(const reference_normalize* p, int is_nhwc, int64_t item, int64_t channel,
                        int64_t pixel) {
  return is_nhwc ? (item * p->pixels + pixel) * p->channels + channel
                 : (item * p->channels + channel) * p->pixels + pixel;
}

void reference_normalize_forward(const reference_normalize* p, double* output) {
  for (int64_t item = 0; item < p->batch; ++item) {
    for (int64_t c = 0; c < p->channels; ++c) {
      for (int64_t pixel = 0; pixel < p->pixels; ++pixel) {
        const double x = p->input[position(p, p->input_is_nhwc, item, c, pixel)];
        output[position(p, p->output_is_nhwc, item, c, pixel)] =
            (x / p->full_scale - p->mean[c]) / p->stddev[c];
      }
    }
  }
}
