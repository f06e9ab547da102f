#include <ATen/ops/nll_loss.h>
#include <shardsage/nn/autograd.h>
#include <shardsage/nn/cross_entropy.h>

namespace shardsage {

at::Tensor sum_cross_entropy(const at::Tensor& logits, const at::Tensor& labels,
                             const at::Tensor& class_weights) {
  const at::Tensor log_probabilities = logits.detach().log_softmax(1);
  at::Tensor loss = at::nll_loss(log_probabilities, labels, class_weights, at::Reduction::Sum);
  set_backward(loss, {logits}, {log_probabilities}, [labels, class_weights](const BackwardContext& context) {
    const at::Tensor grad_logits = context.saved[0].exp_();
    const at::Tensor columns = labels.unsqueeze(1);
    grad_logits.scatter_(1, columns, grad_logits.gather(1, columns).sub_(1));
    grad_logits.mul_(class_weights.defined()
                         ? class_weights.index_select(0, labels).unsqueeze(1).mul_(context.grad_output)
                         : context.grad_output);
    return std::vector{grad_logits};
  });
  return loss;
}

}  // namespace shardsage
