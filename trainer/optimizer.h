#pragma once

#include <shardsage/comm/group.h>

namespace shardsage {

// Data-parallel Adam. The parameters and their gradients become views of two flat buffers, so that a step is
// one all-reduce and one fused update.
class Optimizer {
 public:
  static constexpr int64_t kMaxExtraScalars = 4;

  // Collective. Broadcasts rank 0's parameter values and moves the parameters to the group's device. With a
  // positive `ema_decay`, update() also maintains an exponential moving average of the parameters.
  Optimizer(Group group, const std::vector<at::Tensor>& parameters, double weight_decay,
            double ema_decay = 0);

  // Collective. Sums the gradients over the ranks. `extra_scalars`, a float32 vector of at most
  // kMaxExtraScalars elements on the group's device, is summed in the same all-reduce. Returns its sums,
  // which are valid until update().
  at::Tensor all_reduce(const at::Tensor& extra_scalars = {});

  // The squared L2 norm of the gradients, as a scalar on the device. It is not finite if any gradient is not.
  at::Tensor compute_squared_norm() const;
  void scale_gradients(const at::Tensor& factor);

  // Updates the parameters and zeroes the gradients. `step` counts from 1.
  void update(int64_t step, double learning_rate);

  // Exchanges the parameters with their moving average, if there is one.
  void swap_with_average();

  // For checkpoints: a row for each of Adam's two moments, and one for the moving average if there is one.
  const at::Tensor& moments() const { return moments_; }

 private:
  Group group_;
  double weight_decay_;
  double ema_decay_;
  at::Tensor parameters_;
  at::Tensor all_reduce_buffer_;
  at::Tensor gradients_;
  at::Tensor moments_;
};

}  // namespace shardsage
