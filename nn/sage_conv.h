#pragma once

#include <shardsage/nn/aggregator.h>
#include <shardsage/nn/conv.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/rnn.h>

namespace shardsage {

// The GraphSAGE layer (Hamilton et al., 2017), with DGL's semantics and parameter names.
class SAGEConvImpl : public Conv {
 public:
  // The aggregator is "mean", "gcn", "pool" or "lstm".
  SAGEConvImpl(Widths in_features, int64_t out_features, Choice<Aggregator> aggregator = Aggregator::mean,
               ConvOptions options = {});

  BlockRequirements get_block_requirements() const override;
  bool projects_before_aggregation(bool sparse) const override;
  at::Tensor project(const Rows& src) override;
  at::Tensor combine(const Inputs& projected) override;
  bool reduces_dimension() const override { return is_linear() && Conv::reduces_dimension(); }
  at::Tensor compute_self_term(const Rows& dst) override {
    return fc_self ? fused_linear(dst, fc_self->weight) : at::Tensor();
  }

  // Submodules that the aggregator does not use are null.
  torch::nn::Linear fc_neigh{nullptr};
  torch::nn::Linear fc_self{nullptr};
  torch::nn::Linear fc_pool{nullptr};
  torch::nn::LSTM lstm{nullptr};
  // The bias of fc_self or, for the gcn aggregator, which has no fc_self, a separate parameter.
  at::Tensor bias() const { return fc_self ? fc_self->bias : gcn_bias_; }

 private:
  at::Tensor convolve(const Inputs& inputs) override;
  bool is_linear() const { return aggregator_ == Aggregator::mean || aggregator_ == Aggregator::gcn; }
  AggregationWeights make_aggregation_weights(const Inputs& inputs, SelfTerm self_term) const;
  at::Tensor compute_neighbor_term(const Inputs& projected);
  at::Tensor add_self_term(const Inputs& inputs, const at::Tensor& neighbors);

  Aggregator aggregator_;
  at::Tensor gcn_bias_;
};
TORCH_MODULE(SAGEConv);

}  // namespace shardsage
