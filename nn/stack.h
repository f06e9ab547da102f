#pragma once

#include <shardsage/nn/model.h>
#include <shardsage/nn/stack_options.h>
#include <torch/nn/modules/linear.h>

namespace shardsage {

class TypeEncoder;

// The built-in model: layers named layers.N, with ReLU, normalization and dropout between them. Depending on
// the model and the graph, it also has an `encoder` of each node type's features, `edges.N` for the edges'
// attributes, and a linear `head`.
class Stack : public Model {
 public:
  Stack(const StackOptions& options, const StackShape& shape);

  at::Tensor layer(int64_t index, const Graph& block, const Rows& input) override;
  Conv* get_conv(int64_t index) override;
  BlockRequirements get_block_requirements(int64_t index) override;

 private:
  void add_encoder();
  std::shared_ptr<Conv> make_layer(int64_t index, int64_t out_features, ConvOptions options) const;
  at::Tensor run_layer(int64_t index, const Graph& block, const ConvInput& x);
  at::Tensor run_layer_on_messages(int64_t index, const Graph& block, const at::Tensor& x);

  const StackOptions options_;
  const StackShape shape_;
  // Each is null or empty if unused.
  std::shared_ptr<TypeEncoder> encoder_;
  std::vector<std::shared_ptr<Conv>> layers_;
  std::vector<torch::nn::Linear> edge_layers_;
  torch::nn::Linear head_{nullptr};
};

}  // namespace shardsage
