#include <shardsage/base/error.h>
#include <shardsage/nn/autograd.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/saved_variable.h>

namespace shardsage {
namespace {

class KernelBackward : public torch::autograd::Node {
 public:
  KernelBackward(BackwardFunction backward, Differentiable differentiable)
      : backward_(std::move(backward)), differentiable_(differentiable) {}

  void save(const at::Tensor& tensor, bool is_result) { saved_.emplace_back(tensor, is_result); }

  void release_variables() override {
    for (auto& variable : saved_) variable.reset_data();
    backward_ = nullptr;
  }

 private:
  std::vector<at::Tensor> apply(std::vector<at::Tensor>&& grad_outputs) override {
    require(differentiable_ == Differentiable::yes || !at::GradMode::is_enabled(),
            "shardsage's kernels have no second derivative: do not set create_graph");
    require(
        backward_ != nullptr,
        "backward() has already freed this part of the autograd graph: pass retain_graph to the first call");
    if (!grad_outputs[0].defined()) return std::vector<at::Tensor>(num_outputs());
    BackwardContext context{.grad_output = to_kernel_input(grad_outputs[0], "a gradient")};
    for (const auto& variable : saved_) context.saved.push_back(variable.unpack(getptr()));
    for (size_t i = 0; i < num_outputs(); ++i) context.needs_grad.push_back(task_should_compute_output(i));
    return backward_(context);
  }

  BackwardFunction backward_;
  Differentiable differentiable_;
  std::vector<torch::autograd::SavedVariable> saved_;
};

// Nodes are held by std::shared_ptr up to LibTorch 2.12, and by c10::intrusive_ptr after it.
template <class Node>
auto make_node(BackwardFunction backward, Differentiable differentiable) {
  if constexpr (std::is_base_of_v<c10::intrusive_ptr_target, Node>) {
    return c10::make_intrusive<Node>(std::move(backward), differentiable);
  } else {
    // Argument-dependent lookup finds torch::autograd::deleteNode, which frees a long chain without
    // recursion.
    return std::shared_ptr<Node>(new Node(std::move(backward), differentiable),
                                 [](Node* node) { deleteNode(node); });
  }
}

}  // namespace

bool any_requires_grad(const std::vector<at::Tensor>& inputs) {
  return at::GradMode::is_enabled() && std::ranges::any_of(inputs, [](const at::Tensor& input) {
           return input.defined() && input.requires_grad();
         });
}

void set_backward(const at::Tensor& result, const std::vector<at::Tensor>& inputs,
                  const std::vector<at::Tensor>& saved, BackwardFunction backward,
                  Differentiable differentiable) {
  if (!any_requires_grad(inputs)) return;
  const auto node = make_node<KernelBackward>(std::move(backward), differentiable);
  node->set_next_edges(torch::autograd::collect_next_edges(inputs));
  torch::autograd::set_history(result, node);
  for (const at::Tensor& tensor : saved) node->save(tensor, tensor.is_same(result));
}

at::Tensor to_kernel_input(const at::Tensor& tensor, std::string_view name) {
  if (!tensor.defined()) return tensor;
  if (tensor.scalar_type() != at::kFloat) fail("{} must be float32, not {}", name, tensor.toString());
  const bool rows_are_contiguous =
      tensor.dim() == 2 && tensor.stride(1) == 1 && tensor.stride(0) >= tensor.size(1);
  if (rows_are_contiguous) return tensor;
  // clone(), because contiguous() does not normalize the stride of a dimension of size one.
  return tensor.dim() == 2 ? tensor.clone(at::MemoryFormat::Contiguous) : tensor.contiguous();
}

}  // namespace shardsage
