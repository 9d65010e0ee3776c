/* Multi-scale deformable attention. See km/common.h for the conventions.
 *
 * Level l is a map of H x W pixels, (H, W) = spatial_shapes[l], whose pixel in row r and column c
 * is position level_start_index[l] + r*W + c of `value`. Levels may come in any order, overlap,
 * leave gaps or be empty. For one batch item n, head m and channel d, write V(r, c) for that
 * element of `value`, and V(r, c) = 0 outside the map.
 *
 * A sample (n, q, m, l, p) with location (x, y) and attention weight w lies at
 *
 *   px = x*W - 0.5    c = floor(px)    s = px - c
 *   py = y*H - 0.5    r = floor(py)    t = py - r
 *
 * and has the value
 *
 *   B = (1-t) * ((1-s)*V(r, c) + s*V(r, c+1)) + t * ((1-s)*V(r+1, c) + s*V(r+1, c+1)).
 *
 * Forward:   output[n, q, m*D + d] = sum over l and p of w*B.
 *
 * Backward, with G = grad_output[n, q, m*D + d]:
 *
 *   grad_attention_weights     = sum over d of G*B
 *   grad_sampling_locations.x  = w*W * sum over d of G*dB/ds
 *   grad_sampling_locations.y  = w*H * sum over d of G*dB/dt
 *   grad_value                 = sum, over every sample that has this pixel as a corner, of
 *                                G*w times the corner's coefficient in B; 0 if there is none
 *
 * On a pixel's centre, where B has a kink, that is the derivative from the right (or below).
 *
 * A sample counts only if -1 <= px < W and -1 <= py < H. Any other, which includes one whose
 * location is NaN or infinite, adds nothing whatever its weight, and its three gradients are 0.
 * Weights are used as given: they need not be positive or sum to one.
 *
 * Arithmetic is f64 for KM_F64, and f32 otherwise. px and py are each rounded once (a fused
 * multiply-add). Results are rounded to their dtype once, after all sums, whose order is not
 * specified. On the GPU, that order and so the last bits of grad_value vary from run to run.
 *
 * A level is malformed if H, W or its start is negative, H or W exceeds 2^24, or start + H*W > S.
 * Unless there are no samples (N*Q*M*L*P = 0), the `_cpu` functions refuse it. The GPU functions
 * cannot without waiting for the device: they read nothing of that level, and make `output`, and
 * that level's location and weight gradients, NaN.
 */
#ifndef KM_DEFORM_ATTN_H
#define KM_DEFORM_ATTN_H

#include "km/common.h"

#ifdef __cplusplus
extern "C" {
#endif

/** The sizes, dtypes and inputs that both directions take. */
typedef struct km_deform_attn_inputs {
  /** Any km_dtype: that of value, output and their gradients. */
  int32_t value_dtype;
  /** Of sampling_locations and its gradient: value_dtype, or KM_F32 beside KM_F16 or KM_BF16. */
  int32_t location_dtype;
  /** Of attention_weights and its gradient: value_dtype, or KM_F32 beside KM_F16 or KM_BF16. */
  int32_t weight_dtype;
  /** N */
  int64_t batch;
  /** S: the pixels of all levels together. */
  int64_t positions;
  /** M */
  int64_t heads;
  /** D: the channels of one head. */
  int64_t channels;
  /** Q */
  int64_t queries;
  /** L */
  int64_t levels;
  /** P: the samples of one query, head and level. */
  int64_t points;
  /** (N, S, M, D) */
  const void* value;
  /** (L, 2), as (H, W). In device memory for the GPU functions, like every other array. */
  const int64_t* spatial_shapes;
  /** (L) */
  const int64_t* level_start_index;
  /** (N, Q, M, L, P, 2), as (x, y). The map covers [0, 1] x [0, 1]. */
  const void* sampling_locations;
  /** (N, Q, M, L, P) */
  const void* attention_weights;
} km_deform_attn_inputs;

typedef struct km_deform_attn_forward_args {
  km_deform_attn_inputs inputs;
  /** Output, (N, Q, M*D). All zero when L or P is 0. */
  void* output;
} km_deform_attn_forward_args;

typedef struct km_deform_attn_backward_args {
  km_deform_attn_inputs inputs;
  /** (N, Q, M*D) */
  const void* grad_output;
  /** Output, (N, S, M, D). */
  void* grad_value;
  /** Output, (N, Q, M, L, P, 2). */
  void* grad_sampling_locations;
  /** Output, (N, Q, M, L, P). */
  void* grad_attention_weights;
  /** May be NULL when the size query answers 0. */
  void* workspace;
  size_t workspace_bytes;
} km_deform_attn_backward_args;

KM_API km_status km_deform_attn_forward(const km_deform_attn_forward_args* args, void* stream);
KM_API km_status km_deform_attn_forward_cpu(const km_deform_attn_forward_args* args);

KM_API km_status km_deform_attn_backward(const km_deform_attn_backward_args* args, void* stream);
KM_API km_status km_deform_attn_backward_cpu(const km_deform_attn_backward_args* args);

KM_API km_status km_deform_attn_backward_workspace_size(const km_deform_attn_backward_args* args,
                                                        size_t* bytes);
KM_API km_status
km_deform_attn_backward_workspace_size_cpu(const km_deform_attn_backward_args* args, size_t* bytes);

#ifdef __cplusplus
}
#endif

#endif
