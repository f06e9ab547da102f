// The canonical form of an edge list: for each node, the distinct sources of its in-edges in ascending order.
#pragma once

#include <shardsage/base/big_array.h>
#include <shardsage/store/dataset.h>

namespace shardsage {

struct Adjacency : HostCsr<BigArray<InputIndex>> {
  // Parallel to `indices`, if the edges are weighted.
  BigArray<float> weights;
  bool directed = false;
  int64_t self_loop_count = 0;

  // The number of distinct edges, excluding self-loops. An undirected edge counts once.
  int64_t count_edges() const { return (entry_count() - self_loop_count) / (directed ? 1 : 2); }
};

// Merges duplicate edges and sums their weights. In an undirected graph each edge also gets a reverse edge
// with the same weight (store/weight_sums.h). Reads the edges twice, and peaks at 6
// bytes per directed edge (10 with weights). The result depends on neither the edge order nor the thread
// count.
Adjacency build_adjacency(int64_t node_count, const EdgeList& edges, bool directed);

// The out-degree of each node, excluding self-loops.
std::vector<int32_t> compute_out_degrees(const Adjacency& graph);

}  // namespace shardsage
