// Concatenates the edges of all tables and foreign keys, with their columns, into a Dataset.
#pragma once

#include <shardsage/ingest/tables/edge_table.h>

namespace shardsage::ingest {

// The edges of one table or one foreign key, with the graph's input indices as endpoints.
struct EdgeGroup {
  EdgeType type;
  EdgeList edges;
  // Null for a foreign key.
  EdgeTable* table = nullptr;
};

// Sets the edges and their types, times, splits and labels. A graph with one node type and one edge type gets
// no Dataset::edge_types.
void concatenate_edge_groups(std::span<EdgeGroup> groups, Dataset& dataset);

// Sets Dataset::edge_features. The encoders learn from the edges before Dataset::valid_from.
void read_edge_features(std::span<EdgeGroup> groups, Dataset& dataset);

// For each time, whether it is in the training period. Empty if there are no times.
std::vector<uint8_t> mark_training_period(std::span<const Time> times, Time valid_from);

}  // namespace shardsage::ingest
