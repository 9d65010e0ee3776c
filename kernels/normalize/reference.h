/* Normalisation in double precision, written for clarity. */
#pragma once

#include <stdint.h>

typedef struct reference_normalize {
  int64_t batch;
  int64_t channels;
  int64_t pixels;
  int32_t input_is_nhwc; /* otherwise NCHW */
  int32_t output_is_nhwc;
  double full_scale;    /* the input that stands for 1 */
  const double* mean;   /* (channels) */
  const double* stddev; /* (channels) */
  const double* input;
} reference_normalize;

/* Writes (input / full_scale - mean[c]) / stddev[c]. */
void reference_normalize_forward(const reference_normalize* problem, double* output);
