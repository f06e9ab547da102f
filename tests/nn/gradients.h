#pragma once

#include <ATen/core/grad_mode.h>
#include <torch/csrc/autograd/autograd.h>

#include "support/tensors.h"

namespace shardsage::test {

using TensorFunction = std::function<at::Tensor()>;

inline at::Tensor make_leaf(at::IntArrayRef shape) { return at::randn(shape).requires_grad_(); }

// Returns the result of `function`, followed by the gradient of a fixed pseudo-random projection of that
// result with respect to each of `inputs`.
inline std::vector<at::Tensor> compute_result_and_gradients(const TensorFunction& function,
                                                            const std::vector<at::Tensor>& inputs) {
  const at::Tensor result = function().cpu();
  const at::Tensor projection =
      at::arange(result.numel(), result.options()).mul(12.9898F).sin().view(result.sizes());
  std::vector<at::Tensor> tensors =
      torch::autograd::grad({result}, inputs, {projection}, {}, false, /*allow_unused=*/true);
  for (size_t i = 0; i < tensors.size(); ++i)
    tensors[i] = tensors[i].defined() ? tensors[i] : at::zeros_like(inputs[i]);
  tensors.insert(tensors.begin(), result.detach());
  return tensors;
}

// Whether `function` and `reference` have the same result and the same gradients, within `tolerance`.
inline testing::AssertionResult matches_reference(const TensorFunction& function,
                                                  const TensorFunction& reference,
                                                  const std::vector<at::Tensor>& inputs,
                                                  double tolerance = 2e-5) {
  const std::vector<at::Tensor> actual = compute_result_and_gradients(function, inputs);
  const std::vector<at::Tensor> expected = compute_result_and_gradients(reference, inputs);
  for (size_t i = 0; i < actual.size(); ++i) {
    if (auto comparison = is_close(actual[i], expected[i], tolerance); !comparison)
      return comparison << " in " << (i == 0 ? "the result" : "gradient " + std::to_string(i - 1));
  }
  return testing::AssertionSuccess();
}

// Whether the gradients match central differences, element by element.
inline testing::AssertionResult has_numerical_gradients(const TensorFunction& function,
                                                        const std::vector<at::Tensor>& inputs) {
  constexpr float kStep = 1e-3;
  const std::vector<at::Tensor> analytic = compute_result_and_gradients(function, inputs);
  const at::NoGradGuard no_grad;
  const at::Tensor projection =
      at::arange(analytic[0].numel(), at::kFloat).mul(12.9898F).sin().to(at::kDouble);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const at::Tensor numerical = at::empty_like(inputs[i]);
    for (int64_t j = 0; j < numerical.numel(); ++j) {
      float& value = inputs[i].data_ptr<float>()[j];
      const float original = value;
      const auto evaluate_at = [&](float perturbed) {
        value = perturbed;
        return function().flatten().to(at::kDouble).dot(projection).item<double>();
      };
      numerical.data_ptr<float>()[j] =
          (evaluate_at(original + kStep) - evaluate_at(original - kStep)) / (2 * kStep);
      value = original;
    }
    if (auto comparison = is_close(analytic[i + 1], numerical, 1e-2); !comparison)
      return comparison << " in gradient " << i;
  }
  return testing::AssertionSuccess();
}

}  // namespace shardsage::test
