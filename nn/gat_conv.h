// Graph attention layers, with DGL's semantics and parameter names. A destination without edges aggregates to
// zeros.
#pragma once

#include <shardsage/nn/conv.h>
#include <torch/nn/modules/linear.h>

namespace shardsage {

struct EdgeOperand;

struct AttentionOptions {
  // The dropout probability of the attention weights.
  double attn_drop = 0;
  double negative_slope = 0.2;
  // Adds the destinations' features before the activation, through `res_fc` if their dimension differs from
  // the output's.
  bool residual = false;
  // GATv2Conv only: uses `fc_src` for the destinations too.
  bool share_weights = false;
  // The dimension of the edge features. `fc_edge` maps them to a term of the score's input and of the
  // message.
  int64_t edge_features = 0;
};

// What GATConv and GATv2Conv share. Through Conv::forward(), they read fields::kEdgeFeatures and return the
// heads concatenated.
class AttentionConv : public Conv {
 public:
  // Returns shape (destinations, heads, out_features). `edge_weight` multiplies the attention weights.
  at::Tensor forward(const Graph& graph, const ConvInput& x, const at::Tensor& edge_weight = {},
                     const at::Tensor& edge_features = {});

 protected:
  AttentionConv(Widths in_features, int64_t out_features, int64_t num_heads,
                const AttentionOptions& attention_options, ConvOptions options);

  torch::nn::Linear register_linear(const std::string& name, int64_t in_features, bool bias);
  at::Tensor register_attention_vector(const std::string& name);

  // Softmax, dropout and edge weights. `scores` has one column per head.
  at::Tensor compute_attention(const Inputs& inputs, const at::Tensor& scores) const;
  // The sum of the edge features' part of the messages. Undefined without edge features.
  at::Tensor sum_edge_terms(const Graph& graph, const at::Tensor& attention) const;
  // The layer's output, from the projected sources.
  at::Tensor sum_projected(const Inputs& inputs, const EdgeOperand& projected, const at::Tensor& attention);

  const int64_t head_count_;
  const AttentionOptions attention_options_;
  // Null if unused.
  torch::nn::Linear fc_edge_{nullptr};
  torch::nn::Linear res_fc_{nullptr};
  // The bias of `res_fc` or, for GATConv without it, a separate parameter.
  at::Tensor bias_;
};

// GAT (Velickovic et al., 2018). With edge features, it computes what DGL's EdgeGATConv does. A pair of input
// dimensions gives it `fc_src` and `fc_dst` instead of `fc`.
class GATConvImpl : public AttentionConv {
 public:
  GATConvImpl(Widths in_features, int64_t out_features, int64_t num_heads,
              const AttentionOptions& attention_options = {}, ConvOptions options = {});

 private:
  at::Tensor convolve(const Inputs& inputs) override;
  bool is_aggregation_first_cheaper(const Inputs& inputs) const;
  at::Tensor compute_scores(const Inputs& inputs) const;

  torch::nn::Linear fc_src_{nullptr};
  torch::nn::Linear fc_dst_{nullptr};
  at::Tensor attn_l_;
  at::Tensor attn_r_;
  at::Tensor attn_edge_;
};
TORCH_MODULE(GATConv);

// GATv2 (Brody et al., 2022).
class GATv2ConvImpl : public AttentionConv {
 public:
  GATv2ConvImpl(Widths in_features, int64_t out_features, int64_t num_heads,
                const AttentionOptions& attention_options = {}, ConvOptions options = {});

  BlockRequirements get_block_requirements() const override;

 private:
  at::Tensor convolve(const Inputs& inputs) override;

  torch::nn::Linear fc_src_{nullptr};
  torch::nn::Linear fc_dst_{nullptr};
  at::Tensor attn_;
};
TORCH_MODULE(GATv2Conv);

}  // namespace shardsage
