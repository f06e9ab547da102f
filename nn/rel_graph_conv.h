#pragma once

#include <shardsage/nn/conv.h>
#include <torch/nn/modules/normalization.h>

namespace shardsage {

struct RelGraphOptions {
  // If positive, each relation's weight is a combination of this many matrices, as with DGL's regularizer
  // "basis".
  int64_t num_bases = 0;
  bool self_loop = true;
  // Normalizes the sum of the messages, before the bias and the self-loop are added.
  bool layer_norm = false;
};

// The weight of relation r is matrices[r] or, if `coefficients` is defined, the sum of coefficients[r, b] *
// matrices[b]. Each matrix has shape (in_features, out_features).
struct RelationMatrices {
  at::Tensor matrices;
  at::Tensor coefficients;
};

// For each destination, the sum over its edges u -> v of norm[edge] * x[u] * (the weight of relations[edge]),
// with bases. `norm` is one column.
at::Tensor sum_basis_messages(const Graph& graph, const Rows& x, const at::Tensor& relations,
                              const at::Tensor& norm, const RelationMatrices& weights);

// The R-GCN layer (Schlichtkrull et al., 2018), with DGL's semantics and parameter names. Through
// Conv::forward(), it reads the edges' types from fields::kRelation.
class RelGraphConvImpl : public Conv {
 public:
  RelGraphConvImpl(int64_t in_features, int64_t out_features, int64_t num_rels,
                   const RelGraphOptions& relation_options = {}, ConvOptions options = {});

  // `etypes` holds each edge's relation, in any order. `norm` is an optional factor for each edge's message.
  at::Tensor forward(const Graph& graph, const ConvInput& x, const at::Tensor& etypes,
                     const at::Tensor& norm = {});

 private:
  at::Tensor convolve(const Inputs& inputs) override;

  int64_t relation_count_;
  RelationMatrices weights_;
  at::Tensor bias_;
  at::Tensor loop_weight_;
  torch::nn::LayerNorm layer_norm_{nullptr};
};
TORCH_MODULE(RelGraphConv);

}  // namespace shardsage
