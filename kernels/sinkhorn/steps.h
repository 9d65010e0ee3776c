// The steps of a Sinkhorn solve, for the CPU and the GPU alike.
//
// Each step is done by a Team of lanes that split its loop and then reduce: a Group on the GPU,
// and a single lane on the host. Steps must be ordered as in km/sinkhorn.h by whoever calls them.
#ifndef KM_SINKHORN_STEPS_H
#define KM_SINKHORN_STEPS_H

#include "../common/element.h"
#include "arguments.h"

namespace km::sinkhorn {

template <typename T, typename Team>
struct Solver {
  ForwardArgs args;
  State<T> state;

  // Fills one entry of the kernel matrix and of its transpose. Needs no team.
  KM_INLINE void prepare_kernel(int64_t i, int64_t j) const {
    const T exponent = -cost(i, j) / static_cast<T>(args.epsilon);
    const T entry = in_logs() ? exponent : exponential(exponent);
    state.kernel[i * args.target_bins + j] = entry;
    state.kernel_transposed[j * args.source_bins + i] = entry;
  }

  KM_INLINE void prepare_pair(int64_t pair) const {
    const int64_t rows = args.source_bins;
    const int64_t columns = args.target_bins;
    const T* const source = static_cast<const T*>(args.source) + pair * rows;
    const T* const target = static_cast<const T*>(args.target) + pair * columns;
    const T source_mass = total_mass(source, rows);
    const T target_mass = total_mass(target, columns);
    const bool massless = source_mass == 0 || target_mass == 0;
    for (int64_t i = Team::lane(); i < rows; i += Team::kLanes) {
      state.a[pair * rows + i] = massless ? T(0) : clamped(source[i]) / source_mass;
      state.u[pair * rows + i] = in_logs() ? T(0) : T(1);
    }
    for (int64_t j = Team::lane(); j < columns; j += Team::kLanes) {
      state.b[pair * columns + j] = massless ? T(0) : clamped(target[j]) / target_mass;
    }
    if (Team::lane() == 0) state.stopped_at[pair] = 0;
  }

  KM_INLINE bool is_running(int64_t pair) const { return state.stopped_at[pair] == 0; }

  // Makes u_i of iteration `t`.
  KM_INLINE void update_row(int64_t pair, int64_t i, int64_t t) const {
    const int64_t at = pair * args.source_bins + i;
    const T sum = dot(state.kernel + i * args.target_bins, v_of(pair, t), args.target_bins);
    if (Team::lane() == 0) state.u[at] = quotient(state.a[at], sum);
  }

  // Measures column j's error after iteration `t`, unless t is 0, and makes v_j of the next.
  KM_INLINE void update_column(int64_t pair, int64_t j, int64_t t) const {
    const int64_t rows = args.source_bins;
    const int64_t at = pair * args.target_bins + j;
    const T sum = dot(state.kernel_transposed + j * rows, state.u + pair * rows, rows);
    if (Team::lane() != 0) return;
    v_of(pair, t + 1)[j] = quotient(state.b[at], sum);
    if (t == 0) return;
    const T excess = product(v_of(pair, t)[j], sum) - state.b[at];
    state.column_error[at] = excess < 0 ? -excess : excess;
  }

  // Applies the stopping rule after iteration `t`, and returns whether the pair stopped.
  KM_INLINE bool stop_if_done(int64_t pair, int64_t t) const {
    const T error = total(state.column_error + pair * args.target_bins, args.target_bins);
    const bool converged = args.threshold > 0 && error <= static_cast<T>(args.threshold);
    if (!converged && t < args.max_iter) return false;
    if (Team::lane() == 0) {
      state.stopped_at[pair] = t;
      if (args.iterations != nullptr) args.iterations[pair] = t;
      if (args.marginal_error != nullptr) static_cast<T*>(args.marginal_error)[pair] = error;
    }
    return true;
  }

  // Finds row i's share of the distance, and writes that row of the plan if it is wanted.
  KM_INLINE void finish_row(int64_t pair, int64_t i) const {
    const int64_t columns = args.target_bins;
    const int64_t at = pair * args.source_bins + i;
    const T* const v = v_of(pair, state.stopped_at[pair]);
    T sum = 0;
    for (int64_t j = Team::lane(); j < columns; j += Team::kLanes) {
      const T k = state.kernel[i * columns + j];
      const T moved = product(state.u[at], in_logs() ? k + v[j] : k * v[j]);
      if (args.plan != nullptr) static_cast<T*>(args.plan)[at * columns + j] = moved;
      // A forbidden route carries 0, or NaN after a failed solve, which must reach the distance.
      sum += moved * (cost(i, j) == T(INFINITY) ? T(0) : cost(i, j));
    }
    sum = Team::sum(sum);
    if (Team::lane() == 0) state.row_cost[at] = sum;
  }

  KM_INLINE void finish_pair(int64_t pair) const {
    const int64_t rows = args.source_bins;
    const int64_t columns = args.target_bins;
    const T distance = total(state.row_cost + pair * rows, rows);
    if (Team::lane() == 0) static_cast<T*>(args.distance)[pair] = distance;
    if (T* const f = static_cast<T*>(args.source_potential)) {
      write_potential(state.u + pair * rows, rows, f + pair * rows);
    }
    if (T* const g = static_cast<T*>(args.target_potential)) {
      write_potential(v_of(pair, state.stopped_at[pair]), columns, g + pair * columns);
    }
  }

 private:
  KM_INLINE bool in_logs() const { return args.form == KM_SINKHORN_LOG; }

  // The scaling of a bin that takes no part.
  KM_INLINE T dead() const { return in_logs() ? T(-INFINITY) : T(0); }

  KM_INLINE T cost(int64_t i, int64_t j) const {
    return static_cast<const T*>(args.cost)[i * args.target_bins + j];
  }

  KM_INLINE T* v_of(int64_t pair, int64_t t) const {
    return state.v + ((t & 1) * args.batch + pair) * args.target_bins;
  }

  static KM_INLINE T clamped(T x) { return x < 0 ? T(0) : x; }

  static KM_INLINE T total(const T* terms, int64_t count) {
    T sum = 0;
    for (int64_t i = Team::lane(); i < count; i += Team::kLanes) sum += terms[i];
    return Team::sum(sum);
  }

  static KM_INLINE T total_mass(const T* histogram, int64_t bins) {
    T sum = 0;
    for (int64_t i = Team::lane(); i < bins; i += Team::kLanes) sum += clamped(histogram[i]);
    sum = Team::sum(sum);
    // Dividing by a sum that overflowed would quietly empty the histogram.
    return sum == T(INFINITY) ? T(NAN) : sum;
  }

  // The sum of k[i] * x[i], with all three in the solve's form.
  KM_INLINE T dot(const T* k, const T* x, int64_t count) const {
    T sum = 0;
    if (!in_logs()) {
      for (int64_t i = Team::lane(); i < count; i += Team::kLanes) sum += k[i] * x[i];
      return Team::sum(sum);
    }
    T shift = -INFINITY;
    for (int64_t i = Team::lane(); i < count; i += Team::kLanes) {
      if (k[i] + x[i] > shift) shift = k[i] + x[i];
    }
    shift = Team::largest(shift);
    // With every term at -inf, subtracting the largest would give NaN in place of log 0.
    if (shift == T(-INFINITY)) shift = 0;
    for (int64_t i = Team::lane(); i < count; i += Team::kLanes) {
      sum += exponential(k[i] + x[i] - shift);
    }
    return shift + logarithm(Team::sum(sum));
  }

  // The scaling that gives a bin its plain `mass`, when its terms add up to `sum`.
  KM_INLINE T quotient(T mass, T sum) const {
    if (mass == 0) return dead();
    if (!in_logs()) return mass / sum;
    return sum == dead() && mass > 0 ? dead() : logarithm(mass) - sum;
  }

  // The plain product of two numbers in the solve's form.
  KM_INLINE T product(T x, T y) const { return in_logs() ? exponential(x + y) : x * y; }

  KM_INLINE T log_of(T scaling) const { return in_logs() ? scaling : logarithm(scaling); }

  KM_INLINE void write_potential(const T* scalings, int64_t bins, T* potential) const {
    T sum = 0;
    int64_t live = 0;
    for (int64_t i = Team::lane(); i < bins; i += Team::kLanes) {
      if (scalings[i] == dead()) continue;
      sum += log_of(scalings[i]);
      ++live;
    }
    // With no live bin this is 0/0, and is not used.
    const T mean = Team::sum(sum) / Team::sum(static_cast<T>(live));
    for (int64_t i = Team::lane(); i < bins; i += Team::kLanes) {
      potential[i] = scalings[i] == dead()
                         ? T(0)
                         : static_cast<T>(args.epsilon) * (log_of(scalings[i]) - mean);
    }
  }
};

}  // namespace km::sinkhorn

#endif
