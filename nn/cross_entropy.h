#pragma once

#include <ATen/core/Tensor.h>

namespace shardsage {

// The weighted cross-entropy summed over rows, equal to at::cross_entropy_loss. The gradient overwrites the
// saved log-probabilities, where LibTorch allocates two more (rows, classes) matrices, so backward() can run
// only once. `class_weights` may be undefined.
at::Tensor sum_cross_entropy(const at::Tensor& logits, const at::Tensor& labels,
                             const at::Tensor& class_weights);

}  // namespace shardsage
