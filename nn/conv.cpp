#include <shardsage/base/error.h>
#include <shardsage/nn/autograd.h>
#include <shardsage/nn/conv.h>

namespace shardsage {

Conv::Conv(Widths in_features, int64_t out_features, ConvOptions options)
    : in_features_(in_features), out_features_(out_features), options_(std::move(options)) {
  require(in_features.src > 0 && in_features.dst > 0 && out_features > 0,
          "a layer's dimensions must be positive, got input ({}, {}) and output {}", in_features.src,
          in_features.dst, out_features);
  require(!options_.residual || in_features.dst == out_features,
          "a residual layer needs equal input and output dimensions, got {} and {}", in_features.dst,
          out_features);
  for (const double probability : {options_.feat_drop, options_.dropout}) {
    require(probability >= 0 && probability < 1, "the dropout probability must be in [0, 1), got {}",
            probability);
  }
  if (!options_.norm.is_empty()) register_module("norm", options_.norm.ptr());
}

void Conv::check_shape(const Rows& x, int64_t row_count, int64_t dimension, std::string_view side) const {
  require(x.size() == row_count, "the {0} features have {1} rows, but the graph has {2} {0} nodes", side,
          x.size(), row_count);
  require(x.width() == dimension, "the {} features have dimension {}, but the layer expects {}", side,
          x.width(), dimension);
}

at::Tensor Conv::forward(const Graph& graph, const ConvInput& x, const at::Tensor& edge_weight) {
  const auto apply_feat_drop = [&](const Rows& features) {
    return dropout(graph, features, options_.feat_drop, is_training());
  };
  check_shape(x.src, graph.num_src(), in_features_.src, "source");
  const Rows src = apply_feat_drop(x.src);
  const bool dst_is_src_prefix = !x.dst.defined();
  const Rows dst = !dst_is_src_prefix ? x.dst : graph.is_block() ? src.slice_first(graph.num_dst()) : src;
  check_shape(dst, graph.num_dst(), in_features_.dst, "destination");
  return convolve(
      {graph, src, dst_is_src_prefix ? dst : apply_feat_drop(dst), edge_weight, dst_is_src_prefix});
}

BlockRequirements Conv::get_block_requirements() const {
  return {.unique_sources = is_training() && options_.feat_drop > 0, .ids = is_training(), .degrees = false};
}

bool Conv::is_projection_first_cheaper(const Inputs& inputs) const {
  if (inputs.src.is_sparse()) return true;
  if (inputs.src.is_constant()) return false;
  // The cost of gathering one element, in units of one multiplication in a matmul.
  constexpr double kGatherCost = 12;
  const Graph& graph = inputs.graph;
  const double matmul_cost = 1.0 * in_features_.src * out_features_;
  const double gather_cost = kGatherCost * graph.num_edges();
  // The backward pass adds one matmul for the weight's gradient and one for the input's. It also repeats the
  // gather if that follows the matmul or if the input needs a gradient.
  const bool needs_grad_x = any_requires_grad({inputs.src.table()});
  const bool training = at::GradMode::is_enabled();
  const double matmul_count = 1 + (training ? 1 : 0) + (needs_grad_x ? 1 : 0);
  return matmul_count * matmul_cost * graph.num_src() + (training ? 2 : 1) * gather_cost * out_features_ <
         matmul_count * matmul_cost * graph.num_dst() +
             (needs_grad_x ? 2 : 1) * gather_cost * in_features_.src;
}

at::Tensor Conv::aggregate_inputs(const Inputs& inputs, const AggregationWeights& aggregation_weights) {
  const auto compute = [&] { return aggregate(inputs.graph, inputs.src, aggregation_weights); };
  const Fields& edata = inputs.graph.edata();
  const bool has_constant_weights =
      !inputs.edge_weight.defined() ||
      (edata.contains("weight") && edata["weight"].is_same(inputs.edge_weight) &&
       !inputs.edge_weight.requires_grad());
  // The graph caches one scale tensor per layer type, so that tensor also identifies the aggregation in the
  // cache key.
  return has_constant_weights
             ? inputs.src.get_or_compute({aggregation_weights.destination_scale, inputs.edge_weight}, compute)
             : compute();
}

at::Tensor Conv::apply_output_stages(const Inputs& inputs, const at::Tensor& bias,
                                     const std::function<at::Tensor(const Epilogue&)>& compute_output) {
  Epilogue epilogue{.bias = bias, .relu = options_.activation.target<Relu>() != nullptr};
  const bool has_unfused_activation = options_.activation && !epilogue.relu;
  const bool has_norm = !options_.norm.is_empty();
  const bool has_unfused_dropout = has_unfused_activation || has_norm;
  if (is_training() && !has_unfused_dropout)
    add_dropout(epilogue, inputs.graph, inputs.graph.num_dst(), options_.dropout);
  at::Tensor h = compute_output(epilogue);
  if (has_unfused_activation) h = options_.activation(h);
  if (has_norm) h = options_.norm.forward(h);
  if (has_unfused_dropout) h = dropout(inputs.graph, h, options_.dropout, is_training());
  return options_.residual ? h + inputs.dst.tensor() : h;
}

}  // namespace shardsage
