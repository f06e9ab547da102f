#include <shardsage/base/groups.h>
#include <shardsage/partition/constraints.h>

#include <algorithm>

namespace shardsage {

VertexWeights compute_vertex_weights(const Manifest& manifest, const Dataset& dataset, const Adjacency& graph,
                                     bool balances_types) {
  std::vector<int32_t> types;
  if (balances_types && manifest.node_types.size() > 1)
    types = make_identity_order(std::ssize(manifest.node_types));
  std::ranges::stable_sort(types, std::greater(),
                           [&](int32_t type) { return manifest.node_types[type].node_count; });
  types.resize(std::min<size_t>(types.size(), kMaxBalancedTypes));

  VertexWeights weights(graph.row_count(), kUntypedConstraintCount + std::ssize(types));
  for (InputIndex node = 0; node < graph.row_count(); ++node) {
    weights[node][0] = 1;
    weights[node][1] = graph.degree(node);
    weights[node][2] = dataset.splits[node] == Split::train ? 1 : 0;
  }
  const Targets& targets = dataset.targets;
  for (size_t target = 0; target < targets.nodes.size(); ++target)
    weights[targets.nodes[target]][2] += targets.splits[target] == Split::train ? 1 : 0;
  for (size_t i = 0; i < types.size(); ++i) {
    const NodeTypeInfo& type = manifest.node_types[types[i]];
    for (int64_t row = 0; row < type.node_count; ++row)
      weights[type.first_input_index + row][kUntypedConstraintCount + i] = 1;
  }
  return weights;
}

}  // namespace shardsage
