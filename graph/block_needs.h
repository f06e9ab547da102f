#pragma once

#include <cstdint>

namespace shardsage {

// The parts of a sampled block that a model uses. The defaults suit any model; disabling one speeds up
// sampling.
struct BlockRequirements {
  // If false, the outermost block is not deduplicated: it has one source per edge, and ids only for its
  // destinations.
  bool unique_sources = true;
  // Fill ParentGraphInfo::ids, from which dropout derives its masks.
  bool ids = true;
  // Fill the degrees in ParentGraphInfo, which GraphConv normalizes by.
  bool degrees = true;
  // For an LSTM aggregator on a GPU: the loader calls Graph::sort_by_in_degree() in advance, so that the
  // training step does not block on it.
  bool degree_order = false;
  // Set fields::kRelationDegree on every block.
  bool relation_degrees = false;
  // Set fields::kEdgeFeatures on every block, if the graph has edge features.
  bool edge_features = true;
  // If positive, the loader calls group_destinations_by_type() with this type count in advance on a GPU, so
  // that the training step does not block on it.
  int64_t destination_type_count = 0;
};

}  // namespace shardsage
