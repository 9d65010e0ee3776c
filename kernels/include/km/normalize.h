/* Normalisation of images, channel by channel. See km/common.h for the conventions.
 *
 *   km_normalize      output = (input - mean[c]) / stddev[c], in the input's layout and dtype
 *   km_normalize_u8   output = (input/255 - mean[c]) / stddev[c], from uint8 NHWC to `dtype` NCHW
 *
 * Each subtraction and division is one correctly rounded f32 operation, and the result is then
 * rounded to `dtype`. NaN and infinity in the input pass through.
 *
 * The backward pass of km_normalize, grad_output / stddev[c], is km_normalize with a mean of 0.
 */
#ifndef KM_NORMALIZE_H
#define KM_NORMALIZE_H

#include "km/common.h"

#ifdef __cplusplus
extern "C" {
#endif

enum km_layout {
  /** (batch, channels, pixels) */
  KM_NCHW = 1,
  /** (batch, pixels, channels) */
  KM_NHWC = 2
};

typedef struct km_normalize_args {
  /** KM_F32, KM_F16 or KM_BF16: that of the output, and for km_normalize of the input too. */
  int32_t dtype;
  /** A km_layout: that of the input. km_normalize_u8 takes only KM_NHWC. */
  int32_t layout;
  /** The product of all leading dimensions. */
  int64_t batch;
  /** Any number. */
  int64_t channels;
  /** Height times width. */
  int64_t pixels;
  /** Finite values, always in host memory: they are read during the call and travel as launch
   *  arguments. */
  const float* mean;
  /** `channels`, or 1 for a value that all channels share. */
  int64_t mean_count;
  /** Finite values other than 0, always in host memory. */
  const float* stddev;
  /** `channels`, or 1. It need not equal mean_count. */
  int64_t stddev_count;
  const void* input;
  /** Output. For km_normalize it may equal `input`. Any other overlap is refused. */
  void* output;
} km_normalize_args;

KM_API km_status km_normalize(const km_normalize_args* args, void* stream);
KM_API km_status km_normalize_cpu(const km_normalize_args* args);

KM_API km_status km_normalize_u8(const km_normalize_args* args, void* stream);
KM_API km_status km_normalize_u8_cpu(const km_normalize_args* args);

#ifdef __cplusplus
}
#endif

#endif
