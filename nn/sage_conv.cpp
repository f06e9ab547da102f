#include <shardsage/base/error.h>
#include <shardsage/nn/sage_conv.h>
#include <torch/nn/init.h>

#include <numbers>

namespace shardsage {
namespace {

torch::nn::Linear make_xavier_linear(int64_t in_features, int64_t out_features, bool bias) {
  torch::nn::Linear layer(torch::nn::LinearOptions(in_features, out_features).bias(bias));
  torch::nn::init::xavier_uniform_(layer->weight, std::numbers::sqrt2);
  return layer;
}

}  // namespace

SAGEConvImpl::SAGEConvImpl(Widths in_features, int64_t out_features, Choice<Aggregator> aggregator,
                           ConvOptions options)
    : Conv(in_features, out_features, std::move(options)), aggregator_(aggregator) {
  if (aggregator_ == Aggregator::pool)
    fc_pool = register_module("fc_pool", make_xavier_linear(in_features.src, in_features.src, true));
  if (aggregator_ == Aggregator::lstm)
    lstm = register_module("lstm", torch::nn::LSTM(in_features.src, in_features.src));
  fc_neigh = register_module("fc_neigh", make_xavier_linear(in_features.src, out_features, false));
  if (aggregator_ == Aggregator::gcn) {
    require(in_features.src == in_features.dst,
            "the gcn aggregator needs equal source and destination dimensions, got {} and {}",
            in_features.src, in_features.dst);
    if (options_.bias) gcn_bias_ = register_parameter("bias", at::zeros({out_features}));
  } else {
    fc_self = register_module("fc_self", make_xavier_linear(in_features.dst, out_features, options_.bias));
    if (options_.bias) torch::nn::init::zeros_(fc_self->bias);
  }
}

BlockRequirements SAGEConvImpl::get_block_requirements() const {
  BlockRequirements requirements = Conv::get_block_requirements();
  requirements.unique_sources |= !is_linear();
  requirements.degree_order = aggregator_ == Aggregator::lstm;
  return requirements;
}

bool SAGEConvImpl::projects_before_aggregation(bool sparse) const {
  if (is_linear()) return sparse || out_features_ < in_features_.src;
  // With lstm, or with pool on sparse features, the projection would be far larger than the input.
  return aggregator_ == Aggregator::pool && !sparse;
}

at::Tensor SAGEConvImpl::project(const Rows& src) {
  if (aggregator_ == Aggregator::pool)
    return fused_linear(src, fc_pool->weight, {.bias = fc_pool->bias, .relu = true});
  return fused_linear(
      src, aggregator_ == Aggregator::lstm ? lstm->named_parameters()["weight_ih_l0"] : fc_neigh->weight);
}

// `self_term` applies to the mean aggregator only; gcn counts a destination as one of its neighbors.
AggregationWeights SAGEConvImpl::make_aggregation_weights(const Inputs& inputs, SelfTerm self_term) const {
  if (aggregator_ == Aggregator::mean)
    return {.edges = inputs.edge_weight,
            .destination_scale = compute_inverse_degrees(inputs.graph),
            .self_term = self_term};
  const at::Tensor scale = compute_inverse_degrees(inputs.graph, 1);
  return {.edges = inputs.edge_weight,
          .destination_scale = scale,
          .self_term = inputs.dst_is_src_prefix ? SelfTerm::added : SelfTerm::ignored,
          .self_scale = scale};
}

at::Tensor SAGEConvImpl::compute_neighbor_term(const Inputs& projected) {
  const auto& [graph, src, dst, edge_weight, dst_is_src_prefix, self_term] = projected;
  if (is_linear()) return aggregate(graph, src, make_aggregation_weights(projected, SelfTerm::ignored));
  if (aggregator_ == Aggregator::pool)
    return fused_linear(aggregate_min_max(graph, src, edge_weight, /*is_max=*/true), fc_neigh->weight);
  auto weights = lstm->named_parameters();
  return fused_linear(
      aggregate_lstm(graph, src, edge_weight,
                     {weights["weight_hh_l0"], weights["bias_ih_l0"] + weights["bias_hh_l0"]}),
      fc_neigh->weight);
}

at::Tensor SAGEConvImpl::add_self_term(const Inputs& inputs, const at::Tensor& neighbors) {
  if (fc_self) {
    neighbors.add_(inputs.self_term.defined() ? inputs.self_term : compute_self_term(inputs.dst));
  } else if (!inputs.dst_is_src_prefix) {
    neighbors.add_(fused_linear(inputs.dst, fc_neigh->weight) *
                   compute_inverse_degrees(inputs.graph, 1).unsqueeze(1));
  }
  return apply_output_stages(inputs, bias(),
                             [&](const Epilogue& epilogue) { return apply_epilogue(neighbors, epilogue); });
}

at::Tensor SAGEConvImpl::combine(const Inputs& projected) {
  return add_self_term(projected, compute_neighbor_term(projected));
}

at::Tensor SAGEConvImpl::convolve(const Inputs& inputs) {
  if (!is_linear() || is_projection_first_cheaper(inputs)) {
    return combine(
        {inputs.graph, project(inputs.src), inputs.dst, inputs.edge_weight, inputs.dst_is_src_prefix});
  }
  if (!inputs.dst_is_src_prefix)
    return add_self_term(inputs, fused_linear(aggregate(inputs.graph, inputs.src,
                                                        make_aggregation_weights(inputs, SelfTerm::ignored)),
                                              fc_neigh->weight));
  // The common case on a block: one pass over the sources, then one matmul on [self | neighbors].
  const at::Tensor aggregated =
      aggregate_inputs(inputs, make_aggregation_weights(inputs, SelfTerm::concatenated));
  const at::Tensor weight = fc_self ? at::cat({fc_self->weight, fc_neigh->weight}, 1) : fc_neigh->weight;
  return apply_output_stages(
      inputs, bias(), [&](const Epilogue& epilogue) { return fused_linear(aggregated, weight, epilogue); });
}

}  // namespace shardsage
