#pragma once

#include <shardsage/partition/weighted_graph.h>

namespace shardsage {

struct MetisOptions {
  // Must be at least 2: METIS divides by zero for 1.
  int part_count = 2;
  // Only the first constraint_count constraints are balanced.
  int constraint_count = 1;
  int seed = 0;
};

// The part of each vertex according to METIS, which may leave parts imbalanced or empty. The directed edge
// count and the total edge weight of `graph` must fit in 32 bits.
BigArray<Part> partition_with_metis(const WeightedGraph& graph, const MetisOptions& options);

}  // namespace shardsage
