#include <shardsage/nn/autograd.h>
#include <shardsage/nn/grouped_linear.h>
#include <shardsage/tensor/allocator.h>

namespace shardsage {

at::Tensor MatrixSlice::view(const at::Tensor& tensor) const {
  return tensor.detach().as_strided({row_count, column_count}, {row_stride, 1},
                                    tensor.storage_offset() + offset);
}

at::Tensor grouped_linear(const at::Tensor& x, const std::vector<LinearGroup>& groups,
                          at::IntArrayRef result_shape) {
  const at::Tensor input = to_kernel_input(x, "features").contiguous();
  at::Tensor result = allocate_pooled(result_shape, at::kFloat, x.device());
  // The input, then the weight and the bias of each group.
  std::vector<at::Tensor> autograd_inputs{input};
  bool has_relu = false;
  for (const LinearGroup& group : groups) {
    autograd_inputs.insert(autograd_inputs.end(), {group.weight, group.epilogue.bias});
    has_relu |= group.epilogue.relu;
    if (group.input.row_count > 0)
      kernels::linear_forward(group.input.view(input), group.weight, group.epilogue,
                              group.output.view(result));
  }
  std::vector<at::Tensor> saved = autograd_inputs;
  saved.push_back(has_relu ? result : at::Tensor());
  set_backward(result, autograd_inputs, saved, [groups](const BackwardContext& context) {
    const at::Tensor& saved_input = context.saved[0];
    const at::Tensor grad_output = context.grad_output.contiguous();
    const bool needs_grad_x = context.needs_grad[0];
    std::vector<at::Tensor> gradients(context.needs_grad.size());
    if (needs_grad_x) gradients[0] = allocate_pooled(saved_input.sizes(), at::kFloat, saved_input.device());
    for (size_t i = 0; i < groups.size(); ++i) {
      const LinearGroup& group = groups[i];
      if (group.input.row_count == 0) continue;
      const kernels::LinearGradients group_gradients = kernels::linear_backward(
          {.x = group.input.view(saved_input),
           .weight = group.weight,
           .epilogue = group.epilogue,
           .result = group.epilogue.relu ? group.output.view(context.saved.back()) : at::Tensor(),
           .needs_grad_x = needs_grad_x,
           .needs_grad_weight = context.needs_grad[1 + 2 * i],
           .grad_x = needs_grad_x ? group.input.view(gradients[0]) : at::Tensor()},
          group.output.view(grad_output));
      gradients[1 + 2 * i] = group_gradients.weight;
      gradients[2 + 2 * i] = group_gradients.bias;
    }
    return gradients;
  });
  return result;
}

at::Tensor multiply_heads(const at::Tensor& x, const at::Tensor& weight, int64_t head_count) {
  const int64_t in_features = weight.size(1);
  const int64_t out_features = weight.size(0) / head_count;
  const MatrixSlice input = MatrixSlice::from_rows(0, x.size(0), x.size(1));
  const MatrixSlice output = MatrixSlice::from_rows(0, x.size(0), weight.size(0));
  std::vector<LinearGroup> groups;
  for (const at::Tensor& head_weight : weight.split(out_features)) {
    const int64_t head = std::ssize(groups);
    groups.push_back({input.slice_columns(head * in_features, in_features),
                      output.slice_columns(head * out_features, out_features), head_weight});
  }
  return grouped_linear(x, groups, {x.size(0), weight.size(0)});
}

}  // namespace shardsage
