// The part of GATConv after the attention weights, for the order that aggregates before it multiplies.
#pragma once

#include <shardsage/nn/linear.h>

namespace shardsage {

struct HeadAggregation {
  // One row per source: a tensor or a view.
  Rows sources;
  // One row per edge and one column per head.
  at::Tensor attention;
  // The heads' weights, concatenated along the output dimension.
  at::Tensor weight;
  // Two optional terms with one row per destination: destinations * transpose(destination_weight), and
  // `addend`.
  at::Tensor destinations;
  at::Tensor destination_weight;
  at::Tensor addend;
};

// For each head, sums the sources weighted by its attention and multiplies the sum by its weight. Then
// concatenates the heads, adds the optional terms and applies `epilogue`.
//
// The sums take one input row per head and destination, far more than the result. They are therefore computed
// for a chunk of destinations at a time, which stays in cache, and again in the backward pass.
at::Tensor aggregate_heads(const Graph& graph, const HeadAggregation& inputs, const Epilogue& epilogue);

}  // namespace shardsage
