// Multilevel partitioning: coarsens the graph until it is small enough for METIS, then projects the partition
// back through the levels, balancing and refining it at each.
#pragma once

#include <shardsage/partition/weighted_graph.h>

namespace shardsage {

struct Partitioning {
  // The part of each vertex.
  std::vector<Part> parts;
  // A permutation of the vertices in which each cluster of each level is contiguous.
  std::vector<Vertex> order;
};

struct MultilevelOptions {
  int part_count = 1;
  // A graph whose vertex count plus directed edge count is at most this goes to METIS without coarsening.
  int64_t max_metis_size = 1 << 20;
};

// If options.part_count is 1, only Partitioning::order is computed, and `graph` need not be symmetric. The
// result does not depend on the thread count.
Partitioning partition_multilevel(const WeightedGraph& graph, const MultilevelOptions& options);

}  // namespace shardsage
