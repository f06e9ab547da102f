#pragma once

#include <shardsage/nn/aggregator.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace shardsage {

enum class LayerKind { sage, gcn, rgcn, gat, gatv2, lightgcn, mf };
template <>
inline constexpr std::array kEnumNames<LayerKind>{"sage", "gcn", "rgcn", "gat", "gatv2", "lightgcn", "mf"};

enum class NormKind { none, layer, l2 };
template <>
inline constexpr std::array kEnumNames<NormKind>{"none", "layer", "l2"};

struct StackOptions {
  Choice<LayerKind> model = LayerKind::sage;
  Choice<Aggregator> aggregator = Aggregator::mean;
  int64_t hidden = 256;
  double dropout = 0.5;
  double feat_drop = 0;
  Choice<NormKind> norm = NormKind::none;
  bool residual = false;
  // The number of attention heads, which share the `hidden` columns equally.
  int64_t heads = 4;
  // The dropout probability of the attention weights.
  double attn_drop = 0;
  // The number of basis matrices that the relations' weights are combinations of; 0 gives each relation its
  // own matrix. If unset, bases are used only where relations are many.
  std::optional<int64_t> bases;

  bool uses_attention() const { return model == LayerKind::gat || model == LayerKind::gatv2; }
  // Whether the layers have weights. LightGCN only averages its inputs, and mf (matrix factorization) returns
  // them.
  bool has_layer_weights() const { return model != LayerKind::lightgcn && model != LayerKind::mf; }
};

// The node types at the endpoints of a relation. Messages go from the source to the destination.
struct RelationShape {
  int32_t source_type = 0;
  int32_t destination_type = 0;

  bool operator==(const RelationShape&) const = default;
};

struct StackShape {
  // The input dimension. With several node types, the largest of `type_inputs`. 0 gives every node a
  // constant.
  int64_t inputs = 0;
  int64_t layers = 0;
  int64_t outputs = 0;
  // The input dimension of each node type. May be empty if there is one type.
  std::vector<int64_t> type_inputs;
  // Indexed by fields::kRelation. May be empty if there is one node type and one relation.
  std::vector<RelationShape> relations;
  // The dimension of fields::kEdgeFeatures.
  int64_t edge_features = 0;
  // Whether blocks are sampled in time, and so have fields::kEdgeAge.
  bool has_times = false;

  std::vector<int64_t> list_type_inputs() const {
    return type_inputs.empty() ? std::vector{inputs} : type_inputs;
  }
  std::vector<RelationShape> list_relations() const {
    return relations.empty() ? std::vector<RelationShape>(1) : relations;
  }
  bool is_typed() const { return type_inputs.size() > 1 || relations.size() > 1; }
  bool has_edge_attributes() const { return edge_features > 0 || has_times; }
  // Whether the graph has only node features and edge weights, so that DGL's layers apply to it as they are.
  bool is_plain() const { return !is_typed() && !has_edge_attributes() && inputs > 0; }
  bool operator==(const StackShape&) const = default;
};

}  // namespace shardsage
