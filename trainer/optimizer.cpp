#include <ATen/core/grad_mode.h>
#include <ATen/ops/_fused_adam.h>
#include <shardsage/tensor/allocator.h>
#include <shardsage/trainer/optimizer.h>

#include <algorithm>

namespace shardsage {
namespace {

constexpr int64_t kAverageRow = 2;

}  // namespace

Optimizer::Optimizer(Group group, const std::vector<at::Tensor>& parameters, double weight_decay,
                     double ema_decay)
    : group_(std::move(group)), weight_decay_(weight_decay), ema_decay_(ema_decay) {
  const at::NoGradGuard no_grad;
  const at::Device device = group_.device();
  int64_t element_count = 0;
  for (const at::Tensor& parameter : parameters) {
    group_.broadcast(parameter);
    if (parameter.requires_grad()) element_count += parameter.numel();
  }
  parameters_ = allocate_pooled({element_count}, at::kFloat, device);
  all_reduce_buffer_ = allocate_pooled({element_count + kMaxExtraScalars}, at::kFloat, device).zero_();
  gradients_ = all_reduce_buffer_.narrow(0, 0, element_count);
  moments_ = allocate_pooled({ema_decay > 0 ? 3 : 2, element_count}, at::kFloat, device).zero_();
  int64_t offset = 0;
  for (const at::Tensor& parameter : parameters) {
    if (!parameter.requires_grad()) continue;
    const auto view_parameter = [&](const at::Tensor& flat) {
      return flat.narrow(0, offset, parameter.numel()).view(parameter.sizes());
    };
    parameter.set_data(view_parameter(parameters_).copy_(parameter));
    parameter.mutable_grad() = view_parameter(gradients_);
    offset += parameter.numel();
  }
  if (ema_decay > 0) moments_[kAverageRow].copy_(parameters_);
}

at::Tensor Optimizer::all_reduce(const at::Tensor& extra_scalars) {
  at::Tensor sums;
  if (extra_scalars.defined())
    sums = all_reduce_buffer_.narrow(0, gradients_.numel(), extra_scalars.numel()).copy_(extra_scalars);
  group_.all_reduce(all_reduce_buffer_);
  return sums;
}

at::Tensor Optimizer::compute_squared_norm() const { return gradients_.dot(gradients_); }

void Optimizer::scale_gradients(const at::Tensor& factor) { gradients_.mul_(factor); }

void Optimizer::update(int64_t step, double learning_rate) {
  constexpr double kBeta1 = 0.9;
  constexpr double kBeta2 = 0.999;
  constexpr double kEpsilon = 1e-8;
  at::_fused_adam_({parameters_}, {gradients_}, {moments_[0]}, {moments_[1]}, {},
                   {allocate_pooled({}, at::kFloat, group_.device()).fill_(step)}, learning_rate, kBeta1,
                   kBeta2, weight_decay_, kEpsilon, /*amsgrad=*/false,
                   /*maximize=*/false);
  all_reduce_buffer_.zero_();
  // A lower decay in the first steps keeps the initial weights from dominating the average.
  if (ema_decay_ > 0)
    moments_[kAverageRow].lerp_(parameters_, 1 - std::min(ema_decay_, (1.0 + step) / (10.0 + step)));
}

void Optimizer::swap_with_average() {
  if (ema_decay_ == 0) return;
  const at::Tensor parameters = parameters_.clone();
  parameters_.copy_(moments_[kAverageRow]);
  moments_[kAverageRow].copy_(parameters);
}

}  // namespace shardsage
