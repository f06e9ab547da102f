// The quantities that the partitioner balances.
#pragma once

#include <shardsage/partition/weighted_graph.h>
#include <shardsage/store/manifest.h>

namespace shardsage {

// In order of priority: nodes, directed edges, and training nodes or targets. A graph with several node types
// has further constraints, for the node count of each type.
inline constexpr int kUntypedConstraintCount = 3;

// Each constraint takes 8 bytes per node, so only this many of the largest types have one.
inline constexpr int kMaxBalancedTypes = 16;

// One row per input index. `manifest` is the result of describe_graph().
VertexWeights compute_vertex_weights(const Manifest& manifest, const Dataset& dataset, const Adjacency& graph,
                                     bool balances_types);

}  // namespace shardsage
