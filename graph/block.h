// Blocks (message flow graphs): bipartite graphs whose first num_dst source nodes are the destination nodes.
#pragma once

#include <shardsage/graph/graph.h>

#include <map>

namespace shardsage {

// The block of all in-edges of `destinations` in a homogeneous graph, with their node and edge data.
Graph to_block(const Graph& graph, const at::Tensor& destinations);

// The destinations of a block, grouped by fields::kNodeType. Without that field, all have type 0.
struct TypeGroups {
  // int32: the destinations in stable order of type, and the position of each destination in that order.
  at::Tensor order;
  at::Tensor positions;
  // The start of each type in `order`, followed by the destination count.
  std::vector<int64_t> offsets;

  int64_t count_nodes(int64_t node_type) const { return offsets[node_type + 1] - offsets[node_type]; }
};
// Built on first use, with one read_to_host(), and cached with the structure of `block`.
TypeGroups group_destinations_by_type(const Graph& block, int64_t type_count);

// Returns (source, destination) features, as in DGL. A pair is returned unchanged. On a block, the
// destination features are a view of the first num_dst rows of `x`; on other graphs both are `x`.
std::pair<at::Tensor, at::Tensor> expand_as_pair(const at::Tensor& x, const Graph& graph);

template <class T>
std::pair<T, T> expand_as_pair(const std::pair<T, T>& pair) {
  return pair;
}

template <class T>
std::pair<T, T> expand_as_pair(const std::pair<T, T>& pair, const Graph& /*graph*/) {
  return pair;
}

inline std::pair<int64_t, int64_t> expand_as_pair(int64_t dimension) { return {dimension, dimension}; }

inline std::pair<int64_t, int64_t> expand_as_pair(int64_t dimension, const Graph& /*graph*/) {
  return {dimension, dimension};
}

// The heterogeneous overload takes a tensor and a destination count for each node type.
using TensorsByType = std::map<std::string, at::Tensor>;
std::pair<TensorsByType, TensorsByType> expand_as_pair(const TensorsByType& x,
                                                       const std::map<std::string, int64_t>& num_dst);

}  // namespace shardsage
