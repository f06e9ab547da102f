// Fused, differentiable operations on a vector per edge, such as an attention input or a message with edge
// features. The vectors are computed where they are used and never stored.
#pragma once

#include <shardsage/nn/kernels/edge_kernels.h>

#include <functional>
#include <memory>

namespace shardsage {

// Maps each edge to one of row_count() rows, such as its source. A backward pass sums over the edges of each
// row.
class EdgeIndex {
 public:
  EdgeIndex() = default;
  // `rows` is int32, and must be in range. `group_edges` returns what get_groups() would compute.
  EdgeIndex(at::Tensor rows, int64_t row_count, std::function<Csr()> group_edges = {});
  static EdgeIndex to_sources(const Graph& graph);
  static EdgeIndex to_destinations(const Graph& graph);
  // Edge e maps to row e.
  static EdgeIndex to_edges(int64_t edge_count);

  // Undefined for to_edges().
  const at::Tensor& rows() const { return rows_; }
  int64_t row_count() const { return row_count_; }
  int64_t edge_count() const { return rows_.defined() ? rows_.numel() : row_count_; }
  // The edges grouped by row, built on first use. Undefined for to_edges().
  Csr get_groups() const { return group_edges_ ? group_edges_() : Csr(); }

 private:
  at::Tensor rows_;
  int64_t row_count_ = 0;
  std::function<Csr()> group_edges_;
};

// table[index], with a backward pass that is deterministic on every device.
at::Tensor gather_by_index(const at::Tensor& table, const EdgeIndex& index);

// One row of `table`, which is a tensor or a view, for each edge.
struct EdgeOperand {
  Rows table;
  EdgeIndex index;
};

// The same `row`, of any shape, for each of `edge_count` edges.
EdgeOperand broadcast_to_edges(const at::Tensor& row, int64_t edge_count);

// The value of an edge is leaky_relu(first + second + features * transpose(feature_weight)). Only `first` is
// required.
struct EdgeValues {
  EdgeOperand first;
  EdgeOperand second;
  // One row per edge.
  at::Tensor features;
  at::Tensor feature_weight;
  float negative_slope = 1;
};

// With HeadLayout::split, each head has an equal part of the values' columns. HeadLayout::shared_values gives
// every head all of them, and needs values that consist of `first` alone.
using kernels::HeadLayout;

// For each row of `target` and each head, the sum of weights[edge, head] * value[edge, head] over the row's
// edges. The heads are concatenated.
at::Tensor sum_edge_values(const EdgeValues& values, const at::Tensor& weights, const EdgeIndex& target,
                           HeadLayout layout = HeadLayout::split);

// For each edge and head, the dot product of value[edge, head] and other[edge, head]. `other` must be
// float32.
at::Tensor dot_edge_values(const EdgeValues& values, const EdgeOperand& other, int64_t head_count,
                           HeadLayout layout = HeadLayout::split);

}  // namespace shardsage
