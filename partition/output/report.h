// Partition quality statistics for the user.
#pragma once

#include <shardsage/partition/weighted_graph.h>
#include <shardsage/store/store.h>

namespace shardsage {

// For each part: its nodes, directed edges, training nodes and targets, and then the nodes of each type if
// there are several.
std::vector<VertexWeight> compute_part_weights(const Store& store);

// One line each for the edge cut, the imbalance of each constraint, and each violated constraint.
std::vector<std::string> describe_parts(const Store& store);

}  // namespace shardsage
