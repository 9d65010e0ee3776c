#include "reference.h"

#include <math.h>

/* One of the two histograms, with its scaling u or v. */
typedef struct side {
  int64_t bins;
  int64_t stride; /* between its bins in the cost matrix */
  const double* histogram;
  double total;
  double* log_scaling;
} side;

static double clamped_sum(const double* histogram, int64_t bins) {
  double total = 0;
  for (int64_t i = 0; i < bins; ++i) {
    total += fmax(histogram[i], 0);
  }
  return total;
}

static double mass(const side* s, int64_t bin) {
  return s->total > 0 ? fmax(s->histogram[bin], 0) / s->total : 0;
}

/* The logarithm of the sum, over the bins of `other`, of K times their scaling. */
static double log_sum(const double* costs, double epsilon, const side* other) {
  double largest = -INFINITY;
  for (int64_t k = 0; k < other->bins; ++k) {
    largest = fmax(largest, other->log_scaling[k] - costs[k * other->stride] / epsilon);
  }
  if (largest == -INFINITY) {
    return -INFINITY;
  }
  double sum = 0;
  for (int64_t k = 0; k < other->bins; ++k) {
    sum += exp(other->log_scaling[k] - costs[k * other->stride] / epsilon - largest);
  }
  return largest + log(sum);
}

/* Rescales `own` so that the plan has its marginal, and returns the largest finite |logarithm|. */
static double fit(const reference_sinkhorn* p, side* own, const side* other) {
  double largest = 0;
  for (int64_t bin = 0; bin < own->bins; ++bin) {
    const double sum = log_sum(p->cost + bin * own->stride, p->epsilon, other);
    if (mass(own, bin) == 0 || sum == -INFINITY) {
      own->log_scaling[bin] = -INFINITY;
    } else {
      own->log_scaling[bin] = log(mass(own, bin)) - sum;
      largest = fmax(largest, fabs(own->log_scaling[bin]));
    }
  }
  return largest;
}

/* Writes the plan of the present scalings, with its distance and marginal error. */
static void evaluate(const reference_sinkhorn* p, const side* source, const side* target,
                     double* plan, reference_sinkhorn_summary* summary) {
  summary->distance = 0;
  summary->marginal_error = 0;
  for (int64_t j = 0; j < target->bins; ++j) {
    double arrived = 0;
    double paid = 0;
    for (int64_t i = 0; i < source->bins; ++i) {
      const double cost = p->cost[i * target->bins + j];
      const double moved = exp(source->log_scaling[i] - cost / p->epsilon + target->log_scaling[j]);
      plan[i * target->bins + j] = moved;
      arrived += moved;
      paid += isinf(cost) ? 0 : moved * cost;
    }
    summary->distance += paid;
    summary->marginal_error += fabs(arrived - mass(target, j));
  }
}

/* Turns the logarithms of a scaling into the centred potential, in place. */
static void centre(double* logs, int64_t bins, double epsilon) {
  double sum = 0;
  double live = 0;
  for (int64_t i = 0; i < bins; ++i) {
    if (logs[i] != -INFINITY) {
      sum += logs[i];
      live += 1;
    }
  }
  for (int64_t i = 0; i < bins; ++i) {
    logs[i] = logs[i] == -INFINITY ? 0 : epsilon * (logs[i] - sum / live);
  }
}

reference_sinkhorn_summary reference_sinkhorn_forward(const reference_sinkhorn* p, double* plan,
                                                      double* f, double* g) {
  const int64_t rows = p->source_bins;
  const int64_t columns = p->target_bins;
  side source = {rows, columns, p->source, clamped_sum(p->source, rows), f};
  side target = {columns, 1, p->target, clamped_sum(p->target, columns), g};
  if (source.total == 0 || target.total == 0) {
    source.total = target.total = 0;
  }
  for (int64_t i = 0; i < rows; ++i) {
    source.log_scaling[i] = 0;
  }

  reference_sinkhorn_summary summary = {0};
  while (summary.iterations < p->max_iter) {
    summary.largest_log = fmax(summary.largest_log, fit(p, &target, &source));
    summary.largest_log = fmax(summary.largest_log, fit(p, &source, &target));
    summary.iterations += 1;
    evaluate(p, &source, &target, plan, &summary);
    if (p->threshold > 0 && summary.marginal_error <= p->threshold) {
      break;
    }
  }
  centre(f, rows, p->epsilon);
  centre(g, columns, p->epsilon);
  return summary;
}

void reference_sinkhorn_backward(int64_t bins, double grad_distance, const double* potential,
                                 double* gradient) {
  for (int64_t i = 0; i < bins; ++i) {
    gradient[i] = grad_distance * potential[i];
  }
}
