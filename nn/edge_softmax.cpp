#include <fmt/ranges.h>
#include <shardsage/base/error.h>
#include <shardsage/nn/autograd.h>
#include <shardsage/nn/edge_softmax.h>
#include <shardsage/nn/kernels/edge_kernels.h>
#include <shardsage/nn/linear.h>

namespace shardsage {
namespace {

at::Tensor to_score_matrix(const Graph& graph, const at::Tensor& scores) {
  require(scores.dim() > 0 && scores.size(0) == graph.num_edges(),
          "the scores have shape {}, but the graph has {} edges", scores.sizes(), graph.num_edges());
  return to_kernel_input(scores.dim() == 1 ? scores.unsqueeze(1) : scores.flatten(1), "scores").contiguous();
}

}  // namespace

at::Tensor edge_softmax(const Graph& graph, const at::Tensor& scores) {
  const at::Tensor input = to_score_matrix(graph, scores);
  const at::Tensor result = kernels::edge_softmax_forward(graph.in_csr(), input);
  set_backward(result, {input}, {result}, [groups = graph.in_csr()](const BackwardContext& context) {
    return std::vector{
        kernels::edge_softmax_backward(groups, context.saved[0], context.grad_output.contiguous())};
  });
  return result.view(scores.sizes());
}

at::Tensor edge_dropout(const Graph& graph, const at::Tensor& scores, double probability, bool training) {
  if (!training || probability == 0) return scores;
  const at::Tensor input = to_score_matrix(graph, scores);
  Epilogue epilogue;
  add_dropout(epilogue, graph, graph.num_dst(), probability);
  return input.mul(kernels::compute_edge_dropout_scales(graph.in_csr(), input.size(1), epilogue))
      .view(scores.sizes());
}

}  // namespace shardsage
