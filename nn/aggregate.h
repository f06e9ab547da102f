// Fused, differentiable reductions over each destination's incoming edges. Messages are never materialized.
#pragma once

#include <shardsage/graph/rows.h>

namespace shardsage {

// How aggregate() treats a destination's self row: for destination v, source row v.
enum class SelfTerm { ignored, added, concatenated };

// An undefined tensor acts as all ones. Only `edges` receives a gradient.
struct AggregationWeights {
  // Edge weights: one scalar or one row per edge.
  at::Tensor edges;
  at::Tensor source_scale;
  at::Tensor destination_scale;
  SelfTerm self_term = SelfTerm::ignored;
  at::Tensor self_scale;
};

// Computes sum[v] = destination_scale[v] * (sum over edges u -> v of edges[u -> v] * source_scale[u] * x[u]).
// SelfTerm::added adds self_scale[v] * x[v]; SelfTerm::concatenated returns [x[v] | sum[v]].
at::Tensor aggregate(const Graph& graph, const Rows& x, const AggregationWeights& aggregation_weights = {});

// For each destination v, the element-wise maximum (if `is_max`) or minimum of edge_weights[u -> v] * x[u]. A
// destination without incoming edges gets zeros.
at::Tensor aggregate_min_max(const Graph& graph, const Rows& x, const at::Tensor& edge_weights, bool is_max);

// 1 / (in-degree + degree_offset) for each destination, or 0 where the denominator is 0.
at::Tensor compute_inverse_degrees(const Graph& graph, int degree_offset = 0);

// aggregate_lstm() runs an LSTM over each destination's incoming edges, in edge order, and returns the final
// hidden state. `projected` is the source features times the LSTM's input weight, `hidden` is its
// hidden-to-hidden weight, and `bias` is the sum of its two biases.
struct LstmWeights {
  at::Tensor hidden;
  at::Tensor bias;
};
at::Tensor aggregate_lstm(const Graph& graph, const Rows& projected, const at::Tensor& edge_weights,
                          const LstmWeights& weights);

}  // namespace shardsage
