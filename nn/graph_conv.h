#pragma once

#include <shardsage/nn/conv.h>

namespace shardsage {

// The GCN layer (Kipf and Welling, 2017): bias + the sum of h(u) W / sqrt(out-degree(u) in-degree(v)).
//
// On a sampled block it estimates that value for the parent graph with exactly one self-loop per node; the
// estimate is exact at fanout `all`. Any other graph is used unmodified.
class GraphConvImpl : public Conv {
 public:
  GraphConvImpl(int64_t in_features, int64_t out_features, ConvOptions options = {});

  BlockRequirements get_block_requirements() const override {
    return {.unique_sources = Conv::get_block_requirements().unique_sources};
  }
  bool projects_before_aggregation(bool sparse) const override {
    return sparse || out_features_ < in_features_.src;
  }
  at::Tensor project(const Rows& src) override;
  at::Tensor combine(const Inputs& projected) override;

  // Shape (in_features, out_features).
  at::Tensor weight;
  at::Tensor bias;

 private:
  at::Tensor convolve(const Inputs& inputs) override;
};
TORCH_MODULE(GraphConv);

}  // namespace shardsage
