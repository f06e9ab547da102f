#pragma once

#include <shardsage/partition/coarsening/cluster.h>

namespace shardsage {

// The result of contraction: one vertex for each cluster of a finer graph.
struct CoarseGraph : HostCsr<BigArray<Vertex>> {
  BigArray<int32_t> edge_weights;
  VertexWeights vertex_weights;

  WeightedGraph graph() const { return {{indptr, indices}, edge_weights, vertex_weights}; }
};

// The result has at most about `max_edge_count` directed edges, and its total edge weight fits in 32 bits. To
// meet both limits, all edge weights are divided by one power of two and rounded stochastically, which drops
// low-weight edges but leaves the expected weight of every cut unbiased.
CoarseGraph contract_clusters(const WeightedGraph& fine, const Clusters& clusters, int64_t max_edge_count);

}  // namespace shardsage
