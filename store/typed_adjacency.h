// The in-edges of each node with their relations, times and splits, in the order that a store keeps them.
#pragma once

#include <shardsage/store/adjacency.h>
#include <shardsage/store/manifest.h>

namespace shardsage {

// Each column is parallel to `indices`, and is empty if a store would lack the array (store/store.h).
struct TypedAdjacency : Adjacency {
  BigArray<int16_t> relation_indices;
  BigArray<Time> times;
  BigArray<int64_t> edge_indices;
  BigArray<Split> splits;

  // Their edge counts are not set.
  std::vector<EdgeTypeInfo> edge_types;
  std::vector<Relation> relations;
  // Whether the graph has one node type, one edge type, and no times or events.
  bool is_simple = true;

  int32_t get_relation(int64_t entry) const { return relation_indices.empty() ? 0 : relation_indices[entry]; }
  // False if the edge or one of its endpoints has a time from dataset.valid_from on.
  bool is_before_validation(const Dataset& dataset, InputIndex destination, int64_t entry) const {
    return times.empty() || dataset.valid_from == kNoTime ||
           std::max(times[entry], dataset.node_times.empty() ? kNoTime : dataset.node_times[destination]) <
               dataset.valid_from;
  }
  // True for exactly one of an edge and its reverse. `entry` is in the row of `destination`.
  bool is_forward(InputIndex destination, int64_t entry) const {
    const int32_t index = get_relation(entry);
    return relations[index].reverse_relation == index ? indices[entry] <= destination
                                                      : !relations[index].is_reverse;
  }
};

// A simple graph goes to build_adjacency(). Any other is read
// into memory, and peaks at about 30 bytes per directed edge. The result does not depend on the thread count.
TypedAdjacency build_typed_adjacency(const Dataset& dataset);

// The values of arrays::kOutDegrees, in input order.
std::vector<int32_t> compute_out_degrees(const TypedAdjacency& graph, const Dataset& dataset);

}  // namespace shardsage
