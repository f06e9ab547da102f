#pragma once

#include <shardsage/partition/weighted_graph.h>

namespace shardsage {

struct Clusters {
  int64_t count = 0;
  // The cluster of each vertex, in [0, count).
  BigArray<Vertex> labels;
};

// Clusters densely connected vertices. No cluster of more than one vertex exceeds `max_weight_fraction` of
// the total weight in any constraint.
Clusters find_clusters(const WeightedGraph& graph, double max_weight_fraction);

}  // namespace shardsage
