#include <fmt/ranges.h>
#include <shardsage/base/error.h>
#include <shardsage/nn/aggregate.h>
#include <shardsage/nn/autograd.h>
#include <shardsage/nn/kernels/kernels.h>
#include <shardsage/tensor/primitives.h>

namespace shardsage {
namespace {

Rows validate_sources(const Graph& graph, const Rows& x) {
  require(x.size() == graph.num_src(), "the features have {} rows, but the graph has {} sources", x.size(),
          graph.num_src());
  return x.is_view() ? x : to_kernel_input(x.tensor(), "features");
}

at::Tensor validate_edge_weights(const Graph& graph, const at::Tensor& weights, int64_t dimension) {
  if (!weights.defined()) return weights;
  const int64_t edge_count = graph.num_edges();
  const bool is_scalar_per_edge =
      weights.sizes().equals({edge_count}) || weights.sizes().equals({edge_count, 1});
  require(is_scalar_per_edge || weights.sizes().equals({edge_count, dimension}),
          "the edge weights have shape {}, but the graph has {} edges and the messages have dimension {}",
          weights.sizes(), edge_count, dimension);
  return to_kernel_input(weights.dim() == 2 && is_scalar_per_edge ? weights.squeeze(1) : weights,
                         "edge weights");
}

// The source features are saved only if the edge weights need a gradient; nothing else reads them.
std::vector<at::Tensor> select_saved_tensors(const Rows& x, const at::Tensor& weights) {
  return {any_requires_grad({weights}) ? x.tensor() : at::Tensor(), weights};
}

// The gradient of the source features is the same weighted sum over the reversed edges.
BackwardFunction make_sum_backward(const Graph& graph, const AggregationWeights& aggregation_weights) {
  return [graph = graph.without_data(), aggregation_weights](const BackwardContext& context) {
    const at::Tensor& weights = context.saved[1];
    at::Tensor grad_sum = context.grad_output;
    Rows grad_self = aggregation_weights.self_term == SelfTerm::added ? grad_sum : Rows();
    if (aggregation_weights.self_term == SelfTerm::concatenated) {
      const int64_t dimension = grad_sum.size(1) / 2;
      grad_self = grad_sum.narrow(1, 0, dimension);
      grad_sum = grad_sum.narrow(1, dimension, dimension);
    }
    std::vector<at::Tensor> gradients(2);
    if (context.needs_grad[0]) {
      gradients[0] = kernels::sum_messages(
          {.messages = {graph.out_csr(), grad_sum, weights, aggregation_weights.destination_scale},
           .row_scale = aggregation_weights.source_scale,
           .self = grad_self,
           .self_scale = aggregation_weights.self_scale});
    }
    if (context.needs_grad[1]) {
      gradients[1] = kernels::edge_weight_backward(
          {graph.in_csr(), context.saved[0], weights, aggregation_weights.source_scale}, grad_sum,
          aggregation_weights.destination_scale, {});
    }
    return gradients;
  };
}

BackwardFunction make_min_max_backward(const Graph& graph, const at::Tensor& argmax) {
  return [graph = graph.without_data(), argmax](const BackwardContext& context) {
    const at::Tensor& weights = context.saved[1];
    std::vector<at::Tensor> gradients(2);
    if (context.needs_grad[0])
      gradients[0] = kernels::min_max_backward(graph, weights, argmax, context.grad_output);
    if (context.needs_grad[1])
      gradients[1] = kernels::edge_weight_backward({graph.in_csr(), context.saved[0], weights},
                                                   context.grad_output, {}, argmax);
    return gradients;
  };
}

// Returns one message per edge in CSR entry order, that is, grouped by destination.
at::Tensor materialize_messages(const Graph& graph, const Rows& x, at::Tensor weights) {
  const Csr& incoming = graph.in_csr();
  const at::Tensor indptr = make_range(0, incoming.entry_count() + 1, graph.device()).to(at::kLong);
  if (weights.defined() && incoming.edge_ids.defined()) weights = weights.index_select(0, incoming.edge_ids);
  return aggregate(Graph(Graph::Kind::bipartite, {indptr, incoming.indices}, graph.num_src()), x, {weights});
}

}  // namespace

at::Tensor aggregate(const Graph& graph, const Rows& x, const AggregationWeights& aggregation_weights) {
  const Rows sources = validate_sources(graph, x);
  const at::Tensor weights = validate_edge_weights(graph, aggregation_weights.edges, x.width());
  at::Tensor result = kernels::sum_messages(
      {.messages = {graph.in_csr(), sources, weights, aggregation_weights.source_scale},
       .row_scale = aggregation_weights.destination_scale,
       .self =
           aggregation_weights.self_term == SelfTerm::ignored ? Rows() : sources.slice_first(graph.num_dst()),
       .self_scale = aggregation_weights.self_scale,
       .concatenate_self = aggregation_weights.self_term == SelfTerm::concatenated});
  set_backward(result, {sources.table(), weights}, select_saved_tensors(sources, weights),
               make_sum_backward(graph, aggregation_weights));
  return result;
}

at::Tensor aggregate_min_max(const Graph& graph, const Rows& x, const at::Tensor& edge_weights, bool is_max) {
  const Rows sources = validate_sources(graph, x);
  const at::Tensor weights = validate_edge_weights(graph, edge_weights, x.width());
  const auto [values, argmax] = kernels::reduce_min_max({graph.in_csr(), sources, weights}, is_max);
  set_backward(values, {sources.table(), weights}, select_saved_tensors(sources, weights),
               make_min_max_backward(graph, argmax));
  return values;
}

at::Tensor compute_inverse_degrees(const Graph& graph, int degree_offset) {
  return graph.get_or_compute(fmt::format("1 / (degree + {})", degree_offset), [&] {
    return std::vector{kernels::compute_inverse_lengths(graph.in_csr().indptr, degree_offset)};
  })[0];
}

at::Tensor aggregate_lstm(const Graph& graph, const Rows& projected, const at::Tensor& edge_weights,
                          const LstmWeights& weights) {
  const at::Tensor inputs =
      materialize_messages(graph, projected, validate_edge_weights(graph, edge_weights, 1));
  const std::vector<at::Tensor> autograd_inputs{inputs, weights.hidden, weights.bias};
  kernels::Lstm lstm{graph.in_csr().indptr, to_kernel_input(weights.hidden, "weights")};
  if (!graph.device().is_cpu()) lstm.order = graph.sort_by_in_degree();
  at::Tensor last_hidden =
      kernels::lstm_forward(lstm, inputs, weights.bias, any_requires_grad(autograd_inputs));
  set_backward(
      last_hidden, autograd_inputs, {lstm.hidden_weight, lstm.gates, lstm.cell_states, lstm.hidden_states},
      [indptr = lstm.indptr, order = lstm.order, bias = weights.bias](const BackwardContext& context) {
        const std::vector<at::Tensor>& saved = context.saved;
        const at::Tensor grad_gates =
            kernels::lstm_backward({indptr, saved[0], saved[1], saved[2], {}, order}, context.grad_output);
        const kernels::LinearGradients parameter_gradients = kernels::linear_backward(
            {.x = saved[3], .weight = saved[0], .epilogue = {bias}, .needs_grad_x = false}, grad_gates);
        return std::vector{grad_gates, parameter_gradients.weight, parameter_gradients.bias};
      });
  return last_hidden;
}

}  // namespace shardsage
