// Row-wise Adagrad over raw pointers, shared by the CPU and the CUDA code.
#pragma once

#include <c10/core/Device.h>
#include <shardsage/base/host_device.h>
#include <shardsage/base/index_types.h>

#include <cmath>

namespace shardsage {

// Row i of `gradients` and element i of `gradient_norms` belong to row rows[i] of the table.
struct AdagradStep {
  int64_t row_count = 0;
  int64_t dimension = 0;
  double learning_rate = 0;
  const Row* rows = nullptr;
  const float* gradients = nullptr;
  const float* gradient_norms = nullptr;
  float* values = nullptr;
  // One sum of mean squared gradients for each row of the table.
  float* accumulators = nullptr;

  SHARDSAGE_HOST_DEVICE void accumulate(int64_t i) const {
    accumulators[rows[i]] += double{gradient_norms[i]} * gradient_norms[i] / dimension;
  }

  // The effective learning rate of row i. Call accumulate(i) first.
  SHARDSAGE_HOST_DEVICE float compute_rate(int64_t i) const {
    constexpr double kEpsilon = 1e-10;
    return static_cast<float>(learning_rate / (sqrtf(accumulators[rows[i]]) + kEpsilon));
  }

  SHARDSAGE_HOST_DEVICE void update_element(int64_t i, int64_t column, float rate) const {
    values[rows[i] * dimension + column] -= rate * gradients[i * dimension + column];
  }
};

namespace gpu {
void apply_adagrad(c10::Device device, const AdagradStep& step);
}

}  // namespace shardsage
