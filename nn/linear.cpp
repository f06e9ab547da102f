#include <shardsage/base/error.h>
#include <shardsage/nn/aggregate.h>
#include <shardsage/nn/autograd.h>
#include <shardsage/nn/linear.h>
#include <shardsage/tensor/gather.h>

namespace shardsage {
namespace {

// Sets the backward function of fused_linear() or, if `weight` is undefined, of apply_epilogue().
at::Tensor attach_linear_backward(at::Tensor result, const at::Tensor& x, const at::Tensor& weight,
                                  const Epilogue& epilogue) {
  const at::Tensor undefined;
  set_backward(result, {x, weight, epilogue.bias},
               {weight.defined() ? x : undefined, weight, epilogue.relu ? result : undefined},
               [epilogue](const BackwardContext& context) {
                 const auto [grad_x, grad_weight, grad_bias] =
                     kernels::linear_backward({.x = context.saved[0],
                                               .weight = context.saved[1],
                                               .epilogue = epilogue,
                                               .result = context.saved[2],
                                               .needs_grad_x = context.needs_grad[0],
                                               .needs_grad_weight = context.needs_grad[1]},
                                              context.grad_output);
                 return std::vector{grad_x, grad_weight, grad_bias};
               });
  return result;
}

void check_bias(const Epilogue& epilogue, int64_t dimension) {
  if (!epilogue.bias.defined()) return;
  require(epilogue.bias.numel() == dimension, "the bias has {} elements, but the output has dimension {}",
          epilogue.bias.numel(), dimension);
}

at::Tensor compute_sparse_dropout_scales(const Rows& x, const Epilogue& epilogue) {
  const Csr& pattern = x.pattern().in_csr();
  const at::Tensor rows = compute_edge_rows(pattern);
  const at::Tensor input_indices =
      epilogue.input_indices.defined() ? gather_rows(epilogue.input_indices, rows) : rows;
  return kernels::compute_dropout_scales(epilogue.dropout, input_indices, pattern.indices);
}

}  // namespace

at::Tensor fused_linear(const Rows& x, const at::Tensor& weight, const Epilogue& epilogue) {
  require(x.width() == weight.size(1), "the features have dimension {}, but the weight expects {}", x.width(),
          weight.size(1));
  // A sparse matrix is a weighted graph from columns to rows, so its matmul is an aggregation.
  if (x.is_sparse()) return apply_epilogue(aggregate(x.pattern(), weight.t(), {x.table()}), epilogue);
  check_bias(epilogue, weight.size(0));
  const at::Tensor input = to_kernel_input(x.tensor(), "features");
  return attach_linear_backward(kernels::linear_forward(input, weight, epilogue), input, weight, epilogue);
}

at::Tensor apply_epilogue(const at::Tensor& x, const Epilogue& epilogue) {
  if (!epilogue.bias.defined() && !epilogue.relu && epilogue.dropout.threshold == 0) return x;
  check_bias(epilogue, x.size(1));
  const at::Tensor input = to_kernel_input(x, "features");
  return attach_linear_backward(kernels::epilogue_forward(input, epilogue), input, {}, epilogue);
}

void add_dropout(Epilogue& epilogue, const Graph& graph, int64_t row_count, double probability) {
  require(probability >= 0 && probability < 1, "the dropout probability must be in [0, 1), got {}",
          probability);
  require(row_count == graph.num_src() || row_count == graph.num_dst(),
          "dropout got {} rows, but the graph has {} sources and {} destinations", row_count, graph.num_src(),
          graph.num_dst());
  if (probability == 0) return;
  epilogue.dropout = {graph.next_random_key(), static_cast<uint32_t>(probability * 0x1p32),
                      static_cast<float>(1 / (1 - probability))};
  if (graph.parent_info().key) epilogue.input_indices = graph.parent_info().ids.narrow(0, 0, row_count);
}

Rows dropout(const Graph& graph, const Rows& x, double probability, bool training) {
  if (!training || probability == 0) return x;
  Epilogue epilogue;
  add_dropout(epilogue, graph, x.size(), probability);
  return x.is_sparse() ? x.with_values(x.table().mul(compute_sparse_dropout_scales(x, epilogue)))
                       : apply_epilogue(x.tensor(), epilogue);
}

at::Tensor dropout(const Graph& graph, const at::Tensor& x, double probability, bool training) {
  const Rows rows = x.dim() == 1 ? x.unsqueeze(1) : x.flatten(1);
  return dropout(graph, rows, probability, training).tensor().view(x.sizes());
}

}  // namespace shardsage
