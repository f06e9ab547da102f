// Attaches a kernel's result to LibTorch's autograd graph, with a lambda as its backward function.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <initializer_list>
#include <vector>

namespace shardsage {

struct BackwardContext {
  // Gradient with respect to the result, with contiguous rows.
  at::Tensor grad_output;
  std::vector<at::Tensor> saved;
  // For each input, whether its gradient is needed.
  std::vector<bool> needs_grad;
};

// Returns one gradient per input, or an undefined tensor for an input that needs none.
using BackwardFunction = std::function<std::vector<at::Tensor>(const BackwardContext&)>;

// Whether grad mode is enabled and any of `inputs` requires a gradient. Undefined tensors are ignored.
bool any_requires_grad(const std::vector<at::Tensor>& inputs);

// Whether a BackwardFunction uses only operations that autograd records, and so supports double backward.
enum class Differentiable { no, yes };

// Registers `backward` as the backward function of `result`. `saved` may contain inputs and `result`;
// autograd then raises an error if they are modified in place.
void set_backward(const at::Tensor& result, const std::vector<at::Tensor>& inputs,
                  const std::vector<at::Tensor>& saved, BackwardFunction backward,
                  Differentiable differentiable = Differentiable::no);

// Checks that `tensor` is float32 and makes its rows contiguous, as the kernels require. An undefined tensor
// is returned unchanged. `name` appears in the error message.
at::Tensor to_kernel_input(const at::Tensor& tensor, std::string_view name);

}  // namespace shardsage
