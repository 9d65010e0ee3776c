// The update of u or of v, in terms that let one kernel do either.
#ifndef KM_SINKHORN_HALF_STEP_H
#define KM_SINKHORN_HALF_STEP_H

#include "../common/gpu.h"
#include "arguments.h"
#include "form.h"

namespace km::sinkhorn {

// For each running pair and each row: scalings = masses / (the matrix's row . the pair's operand).
template <typename T>
struct HalfStep {
  int64_t pairs;
  int64_t rows;
  int64_t padded_rows;
  // The length of a sum, padded to whole chunks.
  int64_t depth;
  // (rows, depth) and (pairs, rows). These two never change during a solve.
  const T* matrix;
  const T* masses;
  // (pairs, depth)
  const T* operands;
  // (pairs, padded_rows)
  T* scalings;
  // Unless null, `errors` (pairs, rows) gets each bin's error under `old_scalings`.
  T* errors;
  const T* old_scalings;
  // Null if no pair can stop early, which takes a load off every kernel's critical path.
  const int64_t* stopped_at;

  KM_INLINE bool is_running(int64_t pair) const {
    return stopped_at == nullptr || stopped_at[pair] == 0;
  }

  KM_INLINE T mass(int64_t pair, int64_t row) const { return masses[pair * rows + row]; }

  // Returns the new scaling.
  template <typename Sum>
  KM_INLINE T commit(int64_t pair, int64_t row, T mass, Sum terms) const {
    const int64_t at = pair * padded_rows + row;
    const T sum = terms.value();
    const T scaling = scalings[at] = Sum::form().quotient(mass, sum);
    if (errors != nullptr) {
      errors[pair * rows + row] = Sum::form().error(mass, sum, old_scalings[at]);
    }
    return scaling;
  }
};

// Makes u of iteration `t`.
template <typename T>
HalfStep<T> row_step(const ForwardArgs& args, const State<T>& state, int64_t t) {
  HalfStep<T> step{};
  step.pairs = args.batch;
  step.rows = args.source_bins;
  step.padded_rows = state.padded_rows;
  step.depth = state.padded_columns;
  step.matrix = state.kernel;
  step.masses = state.a;
  step.operands = state.v + (t & 1) * args.batch * state.padded_columns;
  step.scalings = state.u;
  step.stopped_at = args.threshold > 0 ? state.stopped_at : nullptr;
  return step;
}

// Whether the stopping rule is applied after iteration `t`.
inline bool may_stop_after(const ForwardArgs& args, int64_t t) {
  return t == args.max_iter || (t > 0 && args.threshold > 0);
}

// Makes v of iteration `t` + 1, and measures the error after iteration `t` if that is needed.
template <typename T>
HalfStep<T> column_step(const ForwardArgs& args, const State<T>& state, int64_t t) {
  const int64_t half = args.batch * state.padded_columns;
  HalfStep<T> step{};
  step.pairs = args.batch;
  step.rows = args.target_bins;
  step.padded_rows = state.padded_columns;
  step.depth = state.padded_rows;
  step.matrix = state.kernel_transposed;
  step.masses = state.b;
  step.operands = state.u;
  step.scalings = state.v + (~t & 1) * half;
  step.errors = may_stop_after(args, t) ? state.column_error : nullptr;
  step.old_scalings = state.v + (t & 1) * half;
  step.stopped_at = args.threshold > 0 ? state.stopped_at : nullptr;
  return step;
}

// The elements that a thread loads at once.
constexpr int kVector = 4;

template <typename T>
struct alignas(16) Vector {
  T elements[kVector];
};

// Copies an aligned vector into registers, or `filler` if it is not `present`.
template <typename T>
KM_INLINE void load_vector(T* to, const T* from, bool present = true, T filler = 0) {
  Vector<T> vector{{filler, filler, filler, filler}};
  if (present) vector = *reinterpret_cast<const Vector<T>*>(from);
#pragma unroll
  for (int i = 0; i < kVector; ++i) to[i] = vector.elements[i];
}

}  // namespace km::sinkhorn

#endif
