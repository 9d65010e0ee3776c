// Sinkhorn on CUDA and HIP: a launch for each step, and a group for each bin or pair.
#include "../common/gpu.h"
#include "arguments.h"
#include "steps.h"

namespace km::sinkhorn {

template <typename T>
using GpuSolver = Solver<T, Group>;

template <typename T>
__global__ void prepare_matrix_kernel(const GpuSolver<T> solver) {
  const int64_t columns = solver.args.target_bins;
  for (int64_t i = thread_index(); i < solver.args.source_bins * columns; i += thread_count()) {
    solver.prepare_kernel(i / columns, i % columns);
  }
}

template <typename T>
__global__ void prepare_pairs_kernel(const GpuSolver<T> solver) {
  if (thread_index() == 0) *solver.state.stopped_pairs = 0;
  for (int64_t pair = Group::index(); pair < solver.args.batch; pair += Group::count()) {
    solver.prepare_pair(pair);
  }
}

// Here and below, neighbouring groups take the same bin of different pairs, and so share one row of
// the matrix in the cache.
template <typename T>
__global__ void update_rows_kernel(const GpuSolver<T> solver, const int64_t t) {
  const int64_t pairs = solver.args.batch;
  for (int64_t i = Group::index(); i < pairs * solver.args.source_bins; i += Group::count()) {
    if (solver.is_running(i % pairs)) solver.update_row(i % pairs, i / pairs, t);
  }
}

template <typename T>
__global__ void update_columns_kernel(const GpuSolver<T> solver, const int64_t t) {
  const int64_t pairs = solver.args.batch;
  for (int64_t i = Group::index(); i < pairs * solver.args.target_bins; i += Group::count()) {
    if (solver.is_running(i % pairs)) solver.update_column(i % pairs, i / pairs, t);
  }
}

template <typename T>
__global__ void stop_pairs_kernel(const GpuSolver<T> solver, const int64_t t) {
  for (int64_t pair = Group::index(); pair < solver.args.batch; pair += Group::count()) {
    if (solver.is_running(pair) && solver.stop_if_done(pair, t) && Group::lane() == 0) {
      atomicAdd(solver.state.stopped_pairs, 1ull);
    }
  }
}

template <typename T>
__global__ void finish_rows_kernel(const GpuSolver<T> solver) {
  const int64_t pairs = solver.args.batch;
  for (int64_t i = Group::index(); i < pairs * solver.args.source_bins; i += Group::count()) {
    solver.finish_row(i % pairs, i / pairs);
  }
}

template <typename T>
__global__ void finish_pairs_kernel(const GpuSolver<T> solver) {
  for (int64_t pair = Group::index(); pair < solver.args.batch; pair += Group::count()) {
    solver.finish_pair(pair);
  }
}

template <typename T>
__global__ void scale_potential_kernel(const T* grad_distance, const T* potential, T* grad,
                                       const int64_t bins, const int64_t count) {
  for (int64_t i = thread_index(); i < count; i += thread_count()) {
    grad[i] = grad_distance[i / bins] * potential[i];
  }
}

// Iterations between two looks at whether every pair has stopped. A look drains the stream; without
// one, the launches go on and do nothing.
constexpr int64_t kIterationsPerLook = 16;

template <typename T>
km_status iterate(const GpuSolver<T>& solver, Stream stream) {
  const ForwardArgs& args = solver.args;
  const int64_t rows = args.batch * args.source_bins;
  const int64_t columns = args.batch * args.target_bins;
  const bool stops_early = args.threshold > 0;
  bool capturing = false;
  if (stops_early) KM_TRY(is_capturing(stream, &capturing));

  KM_TRY(launch_groups(update_columns_kernel<T>, columns, stream, solver, int64_t{0}));
  for (int64_t t = 1;; ++t) {
    const bool last = t == args.max_iter;
    KM_TRY(launch_groups(update_rows_kernel<T>, rows, stream, solver, t));
    KM_TRY(launch_groups(update_columns_kernel<T>, columns, stream, solver, t));
    if (stops_early || last) {
      KM_TRY(launch_groups(stop_pairs_kernel<T>, args.batch, stream, solver, t));
    }
    if (last) return kSuccess;
    if (stops_early && !capturing && t % kIterationsPerLook == 0) {
      unsigned long long stopped = 0;
      KM_TRY(read_back(solver.state.stopped_pairs, &stopped, stream));
      if (static_cast<int64_t>(stopped) == args.batch) return kSuccess;
    }
  }
}

template <typename T>
km_status launch_forward(const ForwardArgs& args, Stream stream) {
  if (args.batch == 0) return kSuccess;
  const GpuSolver<T> solver{args, state_in_workspace<T>(args)};
  const int64_t entries = args.source_bins * args.target_bins;
  KM_TRY(launch_threads(prepare_matrix_kernel<T>, entries, stream, solver));
  KM_TRY(launch_groups(prepare_pairs_kernel<T>, args.batch, stream, solver));
  KM_TRY(iterate(solver, stream));
  KM_TRY(launch_groups(finish_rows_kernel<T>, args.batch * args.source_bins, stream, solver));
  return launch_groups(finish_pairs_kernel<T>, args.batch, stream, solver);
}

template <typename T>
km_status launch_backward(const BackwardArgs& args, Stream stream) {
  const auto scale = [&](const void* potential, void* grad, int64_t bins) {
    const int64_t count = args.batch * bins;
    return launch_threads(scale_potential_kernel<T>, count, stream,
                          static_cast<const T*>(args.grad_distance),
                          static_cast<const T*>(potential), static_cast<T*>(grad), bins, count);
  };
  KM_TRY(scale(args.source_potential, args.grad_source, args.source_bins));
  return scale(args.target_potential, args.grad_target, args.target_bins);
}

}  // namespace km::sinkhorn

using namespace km::sinkhorn;

km_status km_sinkhorn_forward(const ForwardArgs* args, void* stream) {
  KM_TRY(check_forward(args));
  const auto launch = args->dtype == KM_F64 ? &launch_forward<double> : &launch_forward<float>;
  return launch(*args, static_cast<km::Stream>(stream));
}

km_status km_sinkhorn_backward(const BackwardArgs* args, void* stream) {
  KM_TRY(check_backward(args));
  const auto launch = args->dtype == KM_F64 ? &launch_backward<double> : &launch_backward<float>;
  return launch(*args, static_cast<km::Stream>(stream));
}

km_status km_sinkhorn_forward_workspace_size(const ForwardArgs* args, size_t* bytes) {
  return query_workspace(args, bytes);
}
