/* Sinkhorn's iteration for one pair of histograms in double precision, written for clarity. It
 * works on logarithms, so it stands for the scaling form wherever that does not underflow. */
#pragma once

#include <stdint.h>

typedef struct reference_sinkhorn {
  int64_t source_bins; /* I */
  int64_t target_bins; /* J */
  int64_t max_iter;
  double epsilon;
  double threshold;     /* 0 never stops early */
  const double* source; /* (I) */
  const double* target; /* (J) */
  const double* cost;   /* (I,J); +inf forbids a route */
} reference_sinkhorn;

typedef struct reference_sinkhorn_summary {
  double distance;
  double marginal_error;
  int64_t iterations;
  /* The largest finite |log u_i| or |log v_j| of any iteration. Rounding errors scale with it. */
  double largest_log;
} reference_sinkhorn_summary;

/* Writes the `plan` (I,J) and the centred potentials `f` (I) and `g` (J). */
reference_sinkhorn_summary reference_sinkhorn_forward(const reference_sinkhorn* problem,
                                                      double* plan, double* f, double* g);

/* Writes the gradient for one marginal of one pair, from that marginal's potential. */
void reference_sinkhorn_backward(int64_t bins, double grad_distance, const double* potential,
                                 double* gradient);
