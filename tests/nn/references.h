// Message passing in plain LibTorch, for the reference side of comparisons.
#pragma once

#include <torch/nn/module.h>

#include "support/tensors.h"

namespace shardsage::test {

inline at::Tensor sum_by_destination(const Graph& graph, const at::Tensor& messages) {
  std::vector<int64_t> shape = messages.sizes().vec();
  shape[0] = graph.num_dst();
  return messages.new_zeros(shape).index_add(0, graph.edges().second, messages);
}

inline at::Tensor compute_reference_softmax(const Graph& graph, const at::Tensor& scores) {
  return scores.exp() / sum_by_destination(graph, scores.exp()).index_select(0, graph.edges().second);
}

// Replaces the initial values, among which the zero biases would hide errors, and returns the parameters
// after `inputs`.
inline std::vector<at::Tensor> randomize_parameters(const torch::nn::Module& module,
                                                    std::vector<at::Tensor> inputs = {}) {
  for (const at::Tensor& parameter : module.parameters()) {
    parameter.detach().normal_(0, 0.3);
    inputs.push_back(parameter);
  }
  return inputs;
}

}  // namespace shardsage::test
