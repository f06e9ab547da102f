// The partitioner's view of a graph at any coarsening level.
#pragma once

#include <shardsage/base/big_array.h>
#include <shardsage/base/host_csr.h>
#include <shardsage/store/adjacency.h>

#include <vector>

namespace shardsage {

using Part = int32_t;

// A node of the input graph or, on a coarse level, a cluster of nodes.
using Vertex = int32_t;

// One weight for each balance constraint (partition/constraints.h).
using VertexWeight = std::vector<int64_t>;

inline void add_weight(std::span<int64_t> sum, std::span<const int64_t> weight, int64_t factor = 1) {
  for (size_t constraint = 0; constraint < weight.size(); ++constraint)
    sum[constraint] += factor * weight[constraint];
}

// A view of a matrix with one row per vertex and one column per constraint.
struct VertexWeightView {
  std::span<int64_t> values;
  int constraint_count = 0;

  std::span<int64_t> operator[](int64_t vertex) const {
    return {values.data() + vertex * constraint_count, static_cast<size_t>(constraint_count)};
  }
};

// Owns the matrix, which is initially zero.
class VertexWeights : public VertexWeightView {
 public:
  VertexWeights(int64_t vertex_count, int column_count) : storage_(vertex_count * column_count) {
    values = storage_;
    constraint_count = column_count;
  }

 private:
  BigArray<int64_t> storage_;
};

// Must be symmetric and have no duplicate edges. Self-loops are ignored.
struct WeightedGraph : HostCsr<std::span<const Vertex>, std::span<const int64_t>> {
  // Parallel to `indices`; empty if all edge weights are 1.
  std::span<const int32_t> edge_weights;
  VertexWeightView vertex_weights;

  // A view of `graph` with unit edge weights. Vertex i is the node with input index i.
  static WeightedGraph from_adjacency(const Adjacency& graph, const VertexWeightView& vertex_weights) {
    const std::span vertices(reinterpret_cast<const Vertex*>(graph.indices.data()), graph.indices.size());
    return {{graph.indptr, vertices}, /*edge_weights=*/{}, vertex_weights};
  }

  int constraint_count() const { return vertex_weights.constraint_count; }
  int32_t edge_weight(int64_t edge) const { return edge_weights.empty() ? 1 : edge_weights[edge]; }

  VertexWeight sum_vertex_weights() const {
    VertexWeight total(constraint_count());
    for (Vertex vertex = 0; vertex < row_count(); ++vertex) add_weight(total, vertex_weights[vertex]);
    return total;
  }

  // Prefetches the adjacency rows of upcoming vertices, for a loop that is currently at order[position].
  void prefetch(std::span<const Vertex> order, size_t position) const {
    constexpr size_t kPrefetchDistance = 6;
    if (position + 2 * kPrefetchDistance >= order.size()) return;
    __builtin_prefetch(&indptr[order[position + 2 * kPrefetchDistance]]);
    const auto* row =
        reinterpret_cast<const char*>(indices.data() + indptr[order[position + kPrefetchDistance]]);
    for (int line = 0; line < 3; ++line) __builtin_prefetch(row + 64 * line);
  }
};

}  // namespace shardsage
