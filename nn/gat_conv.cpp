#include <ATen/ops/empty.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/zeros.h>
#include <shardsage/base/error.h>
#include <shardsage/graph/block_fields.h>
#include <shardsage/nn/aggregate_heads.h>
#include <shardsage/nn/edge_encoding.h>
#include <shardsage/nn/edge_softmax.h>
#include <shardsage/nn/edge_values.h>
#include <shardsage/nn/gat_conv.h>
#include <shardsage/nn/grouped_linear.h>
#include <torch/nn/init.h>

#include <numbers>

namespace shardsage {
namespace {

// The weight that maps a layer's input directly to one score per head, without projecting it.
at::Tensor fold_attention_vector(const torch::nn::Linear& linear, const at::Tensor& attention_vector) {
  const int64_t head_count = attention_vector.size(1);
  return linear->weight.unflatten(0, {head_count, -1}).mul(attention_vector.view({head_count, -1, 1})).sum(1);
}

// A view would be copied again for each matmul that reads it.
Rows gather_if_view(const Rows& x) { return x.is_view() ? x.tensor() : x; }

}  // namespace

AttentionConv::AttentionConv(Widths in_features, int64_t out_features, int64_t num_heads,
                             const AttentionOptions& attention_options, ConvOptions options)
    : Conv(in_features, out_features * num_heads, std::move(options)),
      head_count_(num_heads),
      attention_options_(attention_options) {
  require(num_heads > 0 && attention_options.edge_features >= 0,
          "num_heads must be positive and edge_features non-negative, got {} and {}", num_heads,
          attention_options.edge_features);
  require(attention_options.attn_drop >= 0 && attention_options.attn_drop < 1,
          "attn_drop must be in [0, 1), got {}", attention_options.attn_drop);
  if (attention_options.edge_features > 0)
    fc_edge_ = register_linear("fc_edge", attention_options.edge_features, false);
  if (attention_options.residual && in_features.dst != out_features_)
    res_fc_ = register_linear("res_fc", in_features.dst, options_.bias);
  if (res_fc_) bias_ = res_fc_->bias;
}

torch::nn::Linear AttentionConv::register_linear(const std::string& name, int64_t in_features, bool bias) {
  torch::nn::Linear linear(torch::nn::LinearOptions(in_features, out_features_).bias(bias));
  torch::nn::init::xavier_normal_(linear->weight, std::numbers::sqrt2);
  if (bias) torch::nn::init::zeros_(linear->bias);
  return register_module(name, linear);
}

at::Tensor AttentionConv::register_attention_vector(const std::string& name) {
  return register_parameter(
      name, torch::nn::init::xavier_normal_(at::empty({1, head_count_, out_features_ / head_count_}),
                                            std::numbers::sqrt2));
}

at::Tensor AttentionConv::forward(const Graph& graph, const ConvInput& x, const at::Tensor& edge_weight,
                                  const at::Tensor& edge_features) {
  require(!edge_features.defined() || fc_edge_,
          "the layer got edge features, but AttentionOptions::edge_features is 0");
  Graph attributed_graph = graph;
  if (edge_features.defined()) attributed_graph.edata().set(fields::kEdgeFeatures, edge_features);
  return Conv::forward(attributed_graph, x, edge_weight)
      .unflatten(1, {head_count_, out_features_ / head_count_});
}

at::Tensor AttentionConv::compute_attention(const Inputs& inputs, const at::Tensor& scores) const {
  const Graph& graph = inputs.graph;
  at::Tensor attention =
      edge_dropout(graph, edge_softmax(graph, scores), attention_options_.attn_drop, is_training());
  if (!inputs.edge_weight.defined()) return attention;
  require(inputs.edge_weight.numel() == graph.num_edges(),
          "there are {} edge weights, but the graph has {} edges", inputs.edge_weight.numel(),
          graph.num_edges());
  return attention.mul(inputs.edge_weight.reshape({graph.num_edges(), 1}));
}

at::Tensor AttentionConv::sum_edge_terms(const Graph& graph, const at::Tensor& attention) const {
  if (!fc_edge_) return {};
  const EdgeOperand features{get_edge_features(graph, attention_options_.edge_features),
                             EdgeIndex::to_edges(graph.num_edges())};
  return multiply_heads(
      sum_edge_values({features}, attention, EdgeIndex::to_destinations(graph), HeadLayout::shared_values),
      fc_edge_->weight, head_count_);
}

at::Tensor AttentionConv::sum_projected(const Inputs& inputs, const EdgeOperand& projected,
                                        const at::Tensor& attention) {
  const at::Tensor sum = sum_edge_values({projected}, attention, EdgeIndex::to_destinations(inputs.graph));
  if (fc_edge_) sum.add_(sum_edge_terms(inputs.graph, attention));
  if (attention_options_.residual)
    sum.add_(res_fc_ ? fused_linear(inputs.dst, res_fc_->weight) : inputs.dst.tensor());
  return apply_output_stages(inputs, bias_,
                             [&](const Epilogue& epilogue) { return apply_epilogue(sum, epilogue); });
}

GATConvImpl::GATConvImpl(Widths in_features, int64_t out_features, int64_t num_heads,
                         const AttentionOptions& attention_options, ConvOptions options)
    : AttentionConv(in_features, out_features, num_heads, attention_options, std::move(options)) {
  require(!attention_options.share_weights, "share_weights is for GATv2Conv");
  fc_src_ = register_linear(in_features.is_pair ? "fc_src" : "fc", in_features.src, false);
  fc_dst_ = in_features.is_pair ? register_linear("fc_dst", in_features.dst, false) : fc_src_;
  attn_l_ = register_attention_vector("attn_l");
  attn_r_ = register_attention_vector("attn_r");
  if (fc_edge_) attn_edge_ = register_attention_vector("attn_edge");
  if (options_.bias && !res_fc_) bias_ = register_parameter("bias", at::zeros({out_features_}));
}

// Aggregating first multiplies one row per destination instead of one per source, but each head must sum
// whole input rows.
bool GATConvImpl::is_aggregation_first_cheaper(const Inputs& inputs) const {
  // The cost of accumulating one element of a row that is in cache, in units of one multiplication in a
  // matmul.
  constexpr double kAccumulationCost = 4;
  const Graph& graph = inputs.graph;
  return !inputs.src.is_sparse() &&
         kAccumulationCost * graph.num_edges() * (head_count_ * in_features_.src - out_features_) <
             1.0 * (graph.num_src() - graph.num_dst()) * in_features_.src * out_features_;
}

at::Tensor GATConvImpl::compute_scores(const Inputs& inputs) const {
  const Graph& graph = inputs.graph;
  const EdgeIndex sources = EdgeIndex::to_sources(graph);
  const at::Tensor source_weight = fold_attention_vector(fc_src_, attn_l_);
  const at::Tensor scores = gather_by_index(fused_linear(inputs.dst, fold_attention_vector(fc_dst_, attn_r_)),
                                            EdgeIndex::to_destinations(graph));
  scores.add_(inputs.src.is_view() ? dot_edge_values({{inputs.src, sources}},
                                                     broadcast_to_edges(source_weight, graph.num_edges()),
                                                     head_count_, HeadLayout::shared_values)
                                   : gather_by_index(fused_linear(inputs.src, source_weight), sources));
  if (fc_edge_)
    scores.add_(fused_linear(get_edge_features(graph, attention_options_.edge_features),
                             fold_attention_vector(fc_edge_, attn_edge_)));
  return at::leaky_relu(scores, attention_options_.negative_slope);
}

at::Tensor GATConvImpl::convolve(const Inputs& inputs) {
  const Graph& graph = inputs.graph;
  const bool aggregates_first = is_aggregation_first_cheaper(inputs);
  const Inputs gathered{graph, aggregates_first ? inputs.src : gather_if_view(inputs.src),
                        gather_if_view(inputs.dst), inputs.edge_weight};
  const at::Tensor attention = compute_attention(gathered, compute_scores(gathered));
  if (!aggregates_first)
    return sum_projected(
        gathered, {fused_linear(gathered.src, fc_src_->weight), EdgeIndex::to_sources(graph)}, attention);
  HeadAggregation terms{.sources = inputs.src,
                        .attention = attention,
                        .weight = fc_src_->weight,
                        .addend = sum_edge_terms(graph, attention)};
  if (res_fc_) {
    terms.destinations = gathered.dst.tensor();
    terms.destination_weight = res_fc_->weight;
  } else if (attention_options_.residual) {
    terms.addend = terms.addend.defined() ? terms.addend.add(gathered.dst.tensor()) : gathered.dst.tensor();
  }
  return apply_output_stages(
      gathered, bias_, [&](const Epilogue& epilogue) { return aggregate_heads(graph, terms, epilogue); });
}

GATv2ConvImpl::GATv2ConvImpl(Widths in_features, int64_t out_features, int64_t num_heads,
                             const AttentionOptions& attention_options, ConvOptions options)
    : AttentionConv(in_features, out_features, num_heads, attention_options, std::move(options)) {
  require(!attention_options.share_weights || !in_features.is_pair,
          "share_weights needs one input dimension, not a pair");
  fc_src_ = register_linear("fc_src", in_features.src, options_.bias);
  fc_dst_ =
      attention_options.share_weights ? fc_src_ : register_linear("fc_dst", in_features.dst, options_.bias);
  attn_ = register_attention_vector("attn");
}

BlockRequirements GATv2ConvImpl::get_block_requirements() const {
  BlockRequirements requirements = Conv::get_block_requirements();
  requirements.unique_sources = true;
  return requirements;
}

at::Tensor GATv2ConvImpl::convolve(const Inputs& inputs) {
  const Graph& graph = inputs.graph;
  const Inputs gathered{graph, inputs.src, gather_if_view(inputs.dst), inputs.edge_weight};
  const EdgeOperand sources{fused_linear(inputs.src, fc_src_->weight, {.bias = fc_src_->bias}),
                            EdgeIndex::to_sources(graph)};
  EdgeValues values{.first = sources,
                    .second = {fused_linear(gathered.dst, fc_dst_->weight, {.bias = fc_dst_->bias}),
                               EdgeIndex::to_destinations(graph)},
                    .negative_slope = static_cast<float>(attention_options_.negative_slope)};
  if (fc_edge_) {
    values.features = get_edge_features(graph, attention_options_.edge_features);
    values.feature_weight = fc_edge_->weight;
  }
  const at::Tensor attention = compute_attention(
      gathered, dot_edge_values(values, broadcast_to_edges(attn_, graph.num_edges()), head_count_));
  return sum_projected(gathered, sources, attention);
}

}  // namespace shardsage
