// The operators sinkhorn and sinkhorn_backward.
#ifndef KM_BINDING_SINKHORN_OPS_H
#define KM_BINDING_SINKHORN_OPS_H

#include <tuple>

#include "bridge.h"
#include "km/sinkhorn.h"

namespace km::binding {

// Returns the distance, plan, two potentials, marginal error and iterations. Without `with_plan`
// the plan has no elements.
inline std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor, Tensor> sinkhorn(
    const Tensor& source, const Tensor& target, const Tensor& cost, double epsilon,
    int64_t max_iter, double threshold, bool log_form, bool with_plan) {
  const Call call("sinkhorn", source);
  call.require_rank("source", source, "(n, I)", 2);
  call.require_rank("target", target, "(n, J)", 2);
  km_sinkhorn_forward_args args{};
  args.dtype = call.dtype("source", source);
  call.require_same_dtype("target", target, source);
  call.require_same_dtype("cost", cost, source);
  args.form = log_form ? KM_SINKHORN_LOG : KM_SINKHORN_SCALING;
  const int64_t pairs = args.batch = source.size(0);
  const int64_t rows = args.source_bins = source.size(1);
  const int64_t columns = args.target_bins = target.size(1);
  args.max_iter = max_iter;
  args.epsilon = epsilon;
  args.threshold = threshold;

  const Tensor dense_source = source.contiguous();
  const Tensor dense_target = call.input("target", target, "(n, J)", {pairs, columns});
  const Tensor dense_cost = call.input("cost", cost, "(I, J)", {rows, columns});
  const at::ScalarType dtype = source.scalar_type();
  const Tensor distance = call.empty({pairs}, dtype);
  const Tensor plan = call.empty({with_plan ? pairs : 0, rows, columns}, dtype);
  const Tensor f = call.empty({pairs, rows}, dtype);
  const Tensor g = call.empty({pairs, columns}, dtype);
  const Tensor error = call.empty({pairs}, dtype);
  const Tensor iterations = call.empty({pairs}, at::kLong);

  args.source = dense_source.data_ptr();
  args.target = dense_target.data_ptr();
  args.cost = dense_cost.data_ptr();
  args.distance = distance.data_ptr();
  args.plan = with_plan ? plan.data_ptr() : nullptr;
  args.source_potential = f.data_ptr();
  args.target_potential = g.data_ptr();
  args.marginal_error = error.data_ptr();
  args.iterations = static_cast<int64_t*>(iterations.data_ptr());
  const Tensor workspace =
      call.attach_workspace(&args, KM_CPU_AND_GPU(km_sinkhorn_forward_workspace_size));
  call.run(args, KM_CPU_AND_GPU(km_sinkhorn_forward));
  return {distance, plan, f, g, error, iterations};
}

inline std::tuple<Tensor, Tensor> sinkhorn_backward(const Tensor& grad_distance, const Tensor& f,
                                                    const Tensor& g) {
  const Call call("sinkhorn_backward", f);
  call.require_rank("source_potential", f, "(n, I)", 2);
  call.require_rank("target_potential", g, "(n, J)", 2);
  km_sinkhorn_backward_args args{};
  args.dtype = call.dtype("source_potential", f);
  call.require_same_dtype("target_potential", g, f);
  call.require_same_dtype("grad_distance", grad_distance, f);
  args.batch = f.size(0);
  args.source_bins = f.size(1);
  args.target_bins = g.size(1);

  const Tensor grad = call.input("grad_distance", grad_distance, "(n)", {args.batch});
  const Tensor dense_f = f.contiguous();
  const Tensor dense_g =
      call.input("target_potential", g, "(n, J)", {args.batch, args.target_bins});
  const Tensor grad_source = call.empty(f.sizes(), f.scalar_type());
  const Tensor grad_target = call.empty(g.sizes(), g.scalar_type());

  args.grad_distance = grad.data_ptr();
  args.source_potential = dense_f.data_ptr();
  args.target_potential = dense_g.data_ptr();
  args.grad_source = grad_source.data_ptr();
  args.grad_target = grad_target.data_ptr();
  call.run(args, KM_CPU_AND_GPU(km_sinkhorn_backward));
  return {grad_source, grad_target};
}

}  // namespace km::binding

#endif
