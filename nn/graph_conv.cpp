#include <shardsage/nn/graph_conv.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/segments.h>
#include <torch/nn/init.h>

namespace shardsage {
namespace {

at::Tensor compute_inverse_sqrt(const at::Tensor& degrees) {
  return degrees.to(at::kFloat).rsqrt().masked_fill_(degrees.eq(0), 0);
}

// Returns {source scale, destination scale, scale of the implicit self-loops, edge mask}. The mask zeroes
// sampled self-loops, and is undefined if the block is known to have none.
std::vector<at::Tensor> compute_block_scales(const Graph& block) {
  const Csr& edges = block.in_csr();
  const ParentGraphInfo& parent = block.parent_info();
  const at::Tensor is_not_self_loop =
      gather_rows(parent.ids, edges.indices).ne(gather_rows(parent.ids, compute_edge_rows(edges)));
  // On a GPU, applying the mask costs less than the host synchronization that would check for self-loops.
  const bool has_self_loops = !is_not_self_loop.is_cpu() || !is_not_self_loop.all().item<bool>();
  const at::Tensor sampled_degrees =
      has_self_loops ? compute_indptr(is_not_self_loop).index_select(0, edges.indptr).diff()
                     : block.in_degrees();
  const at::Tensor in_degrees = parent.in_degrees.narrow(0, 0, block.num_dst());
  const at::Tensor in_scale = in_degrees.add(1).rsqrt();
  const at::Tensor out_scale = parent.out_degrees.add(1).rsqrt();
  return {out_scale, in_scale.mul(in_degrees).div_(sampled_degrees.clamp_min(1)),
          in_scale.mul(out_scale.narrow(0, 0, block.num_dst())),
          has_self_loops ? is_not_self_loop.to(at::kFloat) : at::Tensor()};
}

AggregationWeights make_normalized_weights(const Graph& graph, at::Tensor weights) {
  if (!graph.parent_info().in_degrees.defined()) {
    const auto scales = graph.get_or_compute("symmetric scales", [&] {
      return std::vector{compute_inverse_sqrt(graph.out_degrees()), compute_inverse_sqrt(graph.in_degrees())};
    });
    return {weights, scales[0], scales[1]};
  }
  const auto scales = graph.get_or_compute("sampled scales", [&] { return compute_block_scales(graph); });
  if (const at::Tensor& mask = scales[3]; mask.defined()) {
    weights = weights.defined() ? weights * (weights.dim() == 2 ? mask.unsqueeze(1) : mask) : mask;
  }
  return {weights, scales[0], scales[1], SelfTerm::added, scales[2]};
}

}  // namespace

GraphConvImpl::GraphConvImpl(int64_t in_features, int64_t out_features, ConvOptions options)
    : Conv(in_features, out_features, std::move(options)) {
  weight =
      register_parameter("weight", torch::nn::init::xavier_uniform_(at::empty({in_features, out_features})));
  if (options_.bias) bias = register_parameter("bias", at::zeros({out_features}));
}

at::Tensor GraphConvImpl::project(const Rows& src) { return fused_linear(src, weight.t()); }

at::Tensor GraphConvImpl::combine(const Inputs& projected) {
  const at::Tensor sum = aggregate(projected.graph, projected.src,
                                   make_normalized_weights(projected.graph, projected.edge_weight));
  return apply_output_stages(projected, bias,
                             [&](const Epilogue& epilogue) { return apply_epilogue(sum, epilogue); });
}

at::Tensor GraphConvImpl::convolve(const Inputs& inputs) {
  if (is_projection_first_cheaper(inputs))
    return combine({inputs.graph, project(inputs.src), inputs.dst, inputs.edge_weight});
  const at::Tensor sum = aggregate_inputs(inputs, make_normalized_weights(inputs.graph, inputs.edge_weight));
  return apply_output_stages(
      inputs, bias, [&](const Epilogue& epilogue) { return fused_linear(sum, weight.t(), epilogue); });
}

}  // namespace shardsage
