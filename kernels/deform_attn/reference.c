#include "reference.h"

#include <math.h>

int reference_deform_attn_taps(const reference_deform_attn* p, int64_t sample,
                               reference_tap taps[4]) {
  const int64_t level = sample / p->points % p->levels;
  const int64_t head = sample / (p->points * p->levels) % p->heads;
  const int64_t item = sample / (p->points * p->levels * p->heads * p->queries);
  const int64_t height = p->shapes[2 * level];
  const int64_t width = p->shapes[2 * level + 1];
  const double x = p->locations[2 * sample] * (double)width - 0.5;
  const double y = p->locations[2 * sample + 1] * (double)height - 0.5;

  int count = 0;
  for (int down = 0; down < 2; ++down) {
    for (int right = 0; right < 2; ++right) {
      const double column = floor(x) + right;
      const double row = floor(y) + down;
      if (!(column >= 0 && column < (double)width && row >= 0 && row < (double)height)) {
        continue;
      }
      const double share_x = 1 - fabs(x - column);
      const double share_y = 1 - fabs(y - row);
      const int64_t pixel = p->level_start[level] + (int64_t)row * width + (int64_t)column;
      taps[count++] = (reference_tap){
          .offset = ((item * p->pixels + pixel) * p->heads + head) * p->channels,
          .share = share_x * share_y,
          .slope_x = (right ? 1 : -1) * (double)width * share_y,
          .slope_y = (down ? 1 : -1) * (double)height * share_x,
      };
    }
  }
  return count;
}

static void clear(double* values, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    values[i] = 0;
  }
}

void reference_deform_attn_forward(const reference_deform_attn* p, double* output) {
  const int64_t rows = p->batch * p->queries * p->heads;
  const int64_t samples_a_row = p->levels * p->points;
  clear(output, rows * p->channels);

  for (int64_t sample = 0; sample < rows * samples_a_row; ++sample) {
    double* row = output + sample / samples_a_row * p->channels;
    reference_tap taps[4];
    const int count = reference_deform_attn_taps(p, sample, taps);
    for (int t = 0; t < count; ++t) {
      for (int64_t c = 0; c < p->channels; ++c) {
        row[c] += p->weights[sample] * taps[t].share * p->value[taps[t].offset + c];
      }
    }
  }
}

void reference_deform_attn_backward(const reference_deform_attn* p, const double* grad_output,
                                    double* grad_value, double* grad_locations,
                                    double* grad_weights) {
  const int64_t samples_a_row = p->levels * p->points;
  const int64_t samples = p->batch * p->queries * p->heads * samples_a_row;
  clear(grad_value, p->batch * p->pixels * p->heads * p->channels);
  clear(grad_locations, 2 * samples);
  clear(grad_weights, samples);

  for (int64_t sample = 0; sample < samples; ++sample) {
    const double* upstream = grad_output + sample / samples_a_row * p->channels;
    const double weight = p->weights[sample];
    reference_tap taps[4];
    const int count = reference_deform_attn_taps(p, sample, taps);
    for (int t = 0; t < count; ++t) {
      double dot = 0;
      for (int64_t c = 0; c < p->channels; ++c) {
        dot += upstream[c] * p->value[taps[t].offset + c];
        grad_value[taps[t].offset + c] += weight * taps[t].share * upstream[c];
      }
      grad_weights[sample] += taps[t].share * dot;
      grad_locations[2 * sample] += weight * taps[t].slope_x * dot;
      grad_locations[2 * sample + 1] += weight * taps[t].slope_y * dot;
    }
  }
}
