#pragma once

#include <shardsage/sampler/local_edges.h>
#include <shardsage/store/manifest.h>
#include <shardsage/tensor/allocator.h>

namespace shardsage {

// The relations of the edge type that a task predicts.
struct TargetRelation {
  explicit TargetRelation(const Manifest& manifest, int32_t edge_type = 0);

  bool is_bipartite() const { return source_type != destination_type; }
  bool contains(int32_t relation) const { return relation == forward || relation == reverse; }
  // Whether a stored edge of `relation` makes its source and its destination a linked pair, in this order.
  bool links_pair(int32_t relation) const {
    return is_bipartite() ? relation == forward : contains(relation);
  }
  // Whether a stored edge is the one that represents its input edge in link prediction: an edge is stored in
  // both directions but counted once. Self-loops are never examples.
  bool is_example(int32_t relation, InputIndex source, InputIndex destination) const {
    return relation == forward && (is_symmetric ? source < destination : source != destination);
  }

  // Indices into Manifest::relations. They are equal if the graph is directed or the relation is symmetric.
  int32_t forward = 0;
  int32_t reverse = 0;
  bool is_symmetric = false;
  bool is_event = false;
  // Indices into Manifest::node_types.
  int32_t source_type = 0;
  int32_t destination_type = 0;
};

// The relation of each edge, also in a graph that has only one.
class EdgeRelations {
 public:
  explicit EdgeRelations(const LocalEdges& edges) : relations_(as_span<const int16_t>(edges.relations)) {}

  int32_t operator[](int64_t edge) const { return relations_.empty() ? 0 : relations_[edge]; }

 private:
  std::span<const int16_t> relations_;
};

}  // namespace shardsage
