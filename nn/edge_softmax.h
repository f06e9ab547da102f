// Differentiable operations on attention scores, which have one row per edge and any further dimensions, such
// as heads.
#pragma once

#include <shardsage/graph/graph.h>

namespace shardsage {

// The softmax of `scores` over each destination's incoming edges.
at::Tensor edge_softmax(const Graph& graph, const at::Tensor& scores);

// Dropout of `scores`. On a sampled block, the mask does not depend on the rank count.
at::Tensor edge_dropout(const Graph& graph, const at::Tensor& scores, double probability, bool training);

}  // namespace shardsage
