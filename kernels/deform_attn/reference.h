/* Multi-scale deformable attention in double precision, written for clarity. */
#pragma once

#include <stdint.h>

typedef struct reference_deform_attn {
  int64_t batch;              /* N */
  int64_t pixels;             /* S, over all levels */
  int64_t heads;              /* M */
  int64_t channels;           /* D */
  int64_t queries;            /* Q */
  int64_t levels;             /* L */
  int64_t points;             /* P */
  const double* value;        /* (N,S,M,D) */
  const int64_t* shapes;      /* (L,2) as (H,W) */
  const int64_t* level_start; /* (L) */
  const double* locations;    /* (N,Q,M,L,P,2) as (x,y) */
  const double* weights;      /* (N,Q,M,L,P) */
} reference_deform_attn;

/* One pixel's share in a bilinear sample. */
typedef struct reference_tap {
  int64_t offset; /* of the pixel's first channel in `value` */
  double share;
  double slope_x; /* d share / d location x */
  double slope_y;
} reference_tap;

/* Finds the pixels that `sample`, an index into (N,Q,M,L,P), touches, and returns how many. */
int reference_deform_attn_taps(const reference_deform_attn* problem, int64_t sample,
                               reference_tap taps[4]);

/* Writes `output` (N,Q,M,D). */
void reference_deform_attn_forward(const reference_deform_attn* problem, double* output);

/* Writes the gradients of <output, grad_output>, each in the shape of its input. Where a sample
 * lies exactly on a pixel's centre, the derivative is the one towards larger coordinates. */
void reference_deform_attn_backward(const reference_deform_attn* problem, const double* grad_output,
                                    double* grad_value, double* grad_locations,
                                    double* grad_weights);
