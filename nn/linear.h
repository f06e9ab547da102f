// Matmul, bias, ReLU and dropout, fused and differentiable.
#pragma once

#include <shardsage/nn/kernels/kernels.h>

namespace shardsage {

using kernels::Epilogue;

// Computes x * transpose(weight), as torch::nn::Linear does, then applies `epilogue`. A sparse `x` is never
// densified.
at::Tensor fused_linear(const Rows& x, const at::Tensor& weight, const Epilogue& epilogue = {});

at::Tensor apply_epilogue(const at::Tensor& x, const Epilogue& epilogue);

// Adds dropout to `epilogue`, whose rows are the first `row_count` nodes of `graph`.
void add_dropout(Epilogue& epilogue, const Graph& graph, int64_t row_count, double probability);

// Dropout of `x`, which has one row per source or one per destination. On a sampled block, a node's mask
// depends on the seed, the step, the layer, the node and the number of masks already generated for the block,
// and never on the rank count.
Rows dropout(const Graph& graph, const Rows& x, double probability, bool training);
at::Tensor dropout(const Graph& graph, const at::Tensor& x, double probability, bool training);

}  // namespace shardsage
