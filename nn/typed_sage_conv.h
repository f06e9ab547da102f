#pragma once

#include <shardsage/nn/conv.h>
#include <shardsage/nn/relation_aggregate.h>
#include <torch/nn/modules/linear.h>

namespace shardsage {

struct TypedSAGEOptions {
  // The input dimension of each node type.
  std::vector<int64_t> type_inputs;
  std::vector<RelationShape> relations;
  // If positive, each relation's weight is a combination of this many matrices. Excludes edge attributes.
  int64_t basis_count = 0;
  // The dimension of fields::kEdgeFeatures.
  int64_t edge_features = 0;
  bool has_times = false;

  bool has_edge_attributes() const { return edge_features > 0 || has_times; }
};

// GraphSAGE with the mean aggregator on a block with the fields of block_fields.h: a weight for each
// relation, and a self weight and a bias for each node type. It equals HeteroGraphConv over SAGEConv layers,
// in one aggregation and one matmul per destination type.
//
// With edge attributes, the message of u is relu(h(u) + a linear function of the edge's features and of the
// encoding of its age). The columns are divided among the weighted means of compute_relation_weights().
//
// The input is typed Rows. If all types have one dimension, which edge attributes and bases require, it may
// have one part or be untyped.
class TypedSAGEConv : public Conv {
 public:
  TypedSAGEConv(const TypedSAGEOptions& typed_options, int64_t out_features, ConvOptions options = {});

  BlockRequirements get_block_requirements() const override;

 private:
  at::Tensor convolve(const Inputs& inputs) override;
  at::Tensor convolve_with_bases(const Inputs& inputs, const at::Tensor& weights);
  EdgeValues add_edge_attributes(const Graph& block, EdgeOperand sources) const;
  // Applies the linear layer of each destination's type to its row in get_matrix(type), a slice of
  // `aggregated`.
  at::Tensor multiply_by_type(const Graph& block, const at::Tensor& aggregated,
                              const std::function<MatrixSlice(int64_t)>& get_matrix,
                              const Epilogue& epilogue) const;

  const TypedSAGEOptions typed_options_;
  const RelationColumns columns_;
  // "types.T": the weight [self | relations] and the bias of each destination type.
  std::vector<torch::nn::Linear> type_layers_;
  at::Tensor bases_;
  at::Tensor coefficients_;
  at::Tensor age_weight_;
  at::Tensor edge_weight_;
};

}  // namespace shardsage
