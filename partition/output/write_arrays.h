// Each write function writes a group of store arrays and sets the manifest fields that describe_graph() does
// not. It returns a hash of the written data that does not depend on the layout.
#pragma once

#include <shardsage/partition/output/layout.h>
#include <shardsage/store/typed_adjacency.h>

namespace shardsage {

// The value of Manifest::structure_hash. `manifest` is the result of describe_graph().
std::string compute_structure_hash(const Manifest& manifest, const TypedAdjacency& graph);

// Writes the adjacency, the edge columns and the degrees.
uint64_t write_edges(StoreWriter& store, const Layout& layout, const Dataset& dataset,
                     const TypedAdjacency& graph);

// Writes the input indices, labels, splits, names, times and keys of the nodes.
uint64_t write_nodes(StoreWriter& store, const Layout& layout, const Dataset& dataset);

// The next two return 0 if there is nothing to write.
uint64_t write_targets(StoreWriter& store, const Layout& layout, const Targets& targets);
uint64_t write_negative_edges(StoreWriter& store, const Layout& layout, const Dataset& dataset);

// Writes the feature table of each node type.
uint64_t write_features(StoreWriter& store, const Layout& layout, const Dataset& dataset, bool use_float16);

}  // namespace shardsage
