#pragma once

#include <shardsage/store/typed_adjacency.h>

namespace shardsage {

// Sets the fields of `manifest` that do not depend on the partitioning or on the storage format: the counts,
// types, label names and time range. `graph` is the adjacency of `dataset`.
void describe_graph(const Dataset& dataset, const TypedAdjacency& graph, Manifest& manifest);

}  // namespace shardsage
