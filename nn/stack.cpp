#include <shardsage/graph/block_fields.h>
#include <shardsage/nn/edge_encoding.h>
#include <shardsage/nn/gat_conv.h>
#include <shardsage/nn/graph_conv.h>
#include <shardsage/nn/light_gcn.h>
#include <shardsage/nn/rel_graph_conv.h>
#include <shardsage/nn/sage_conv.h>
#include <shardsage/nn/stack.h>
#include <shardsage/nn/stack_plan.h>
#include <shardsage/nn/type_encoder.h>
#include <shardsage/nn/typed_sage_conv.h>
#include <torch/nn/functional/normalization.h>
#include <torch/nn/init.h>
#include <torch/nn/modules/container/functional.h>
#include <torch/nn/modules/normalization.h>

namespace shardsage {
namespace {

torch::nn::AnyModule make_norm(NormKind norm, int64_t dimension) {
  if (norm == NormKind::none) return {};
  if (norm == NormKind::layer) return torch::nn::AnyModule(torch::nn::LayerNorm(std::vector{dimension}));
  return torch::nn::AnyModule(
      torch::nn::Functional([](const at::Tensor& h) { return torch::nn::functional::normalize(h); }));
}

// With the layers' larger default (Xavier) initialization, a deep model starts at a high loss and stalls for
// many steps.
void shrink_initial_weights(const Conv& layer) {
  const auto parameters = layer.named_parameters();
  for (const char* name : {"fc_self.weight", "fc_neigh.weight", "fc.weight", "fc_src.weight", "fc_dst.weight",
                           "res_fc.weight", "loop_weight"}) {
    const at::Tensor* weight = parameters.find(name);
    if (weight == nullptr) continue;
    const double bound = 1 / std::sqrt(weight->size(std::string_view(name) == "loop_weight" ? 0 : 1));
    torch::nn::init::uniform_(*weight, -bound, bound);
  }
}

}  // namespace

Stack::Stack(const StackOptions& options, const StackShape& shape) : options_(options), shape_(shape) {
  validate_stack(options, shape);
  const auto layer_list = register_module("layers", std::make_shared<torch::nn::Module>());
  add_encoder();
  if (!options.has_layer_weights()) return;
  const bool has_head = has_output_head(options, shape);
  for (int64_t i = 0; i < shape.layers; ++i) {
    const bool is_hidden = i + 1 < shape.layers || has_head;
    ConvOptions conv{.feat_drop = materializes_messages(options, shape) ? 0 : options.feat_drop};
    if (is_hidden) {
      conv.activation = relu;
      conv.norm = make_norm(options.norm, options.hidden);
      conv.dropout = options.dropout;
      conv.residual = options.residual && i > 0;
    }
    layers_.push_back(layer_list->register_module(
        std::to_string(i), make_layer(i, is_hidden ? options.hidden : shape.outputs, conv)));
    shrink_initial_weights(*layers_.back());
  }
  if (materializes_messages(options, shape)) {
    const auto edge_list = register_module("edges", std::make_shared<torch::nn::Module>());
    for (int64_t i = 0; i < shape.layers; ++i)
      edge_layers_.push_back(edge_list->register_module(
          std::to_string(i), torch::nn::Linear(get_edge_encoding_dimension(shape), options.hidden)));
  }
  if (has_head) head_ = register_module("head", torch::nn::Linear(options.hidden, shape.outputs));
}

void Stack::add_encoder() {
  if (shape_.is_plain() && options_.has_layer_weights()) return;
  encoder_ = register_module(
      "encoder",
      std::make_shared<TypeEncoder>(
          shape_.list_type_inputs(), options_.has_layer_weights() ? options_.hidden : shape_.outputs,
          [&](int64_t dimension) { return projects_inputs(options_, shape_, dimension); }));
}

std::shared_ptr<Conv> Stack::make_layer(int64_t index, int64_t out_features, ConvOptions options) const {
  const int64_t in_features = index == 0 && !encoder_ ? shape_.inputs : options_.hidden;
  const int64_t basis_count = count_bases(options_, shape_);
  if (uses_typed_sage(options_, shape_)) {
    TypedSAGEOptions typed{.type_inputs = index == 0
                                              ? encoder_->list_output_dimensions()
                                              : std::vector(shape_.list_type_inputs().size(), in_features),
                           .relations = shape_.list_relations(),
                           .basis_count = basis_count};
    if (!materializes_messages(options_, shape_)) {
      typed.edge_features = shape_.edge_features;
      typed.has_times = shape_.has_times;
    }
    return std::make_shared<TypedSAGEConv>(typed, out_features, std::move(options));
  }
  if (options_.uses_attention()) {
    // Sampled blocks have no self-loops, so a node's own features take the residual path.
    const AttentionOptions attention{.attn_drop = options_.attn_drop,
                                     .residual = true,
                                     .edge_features = get_edge_encoding_dimension(shape_)};
    const int64_t head_features = out_features / options_.heads;
    if (options_.model == LayerKind::gat)
      return std::make_shared<GATConvImpl>(in_features, head_features, options_.heads, attention,
                                           std::move(options));
    return std::make_shared<GATv2ConvImpl>(in_features, head_features, options_.heads, attention,
                                           std::move(options));
  }
  if (options_.model == LayerKind::rgcn)
    return std::make_shared<RelGraphConvImpl>(in_features, out_features, std::ssize(shape_.list_relations()),
                                              RelGraphOptions{.num_bases = basis_count}, std::move(options));
  if (options_.model == LayerKind::gcn)
    return std::make_shared<GraphConvImpl>(in_features, out_features, std::move(options));
  return std::make_shared<SAGEConvImpl>(in_features, out_features, options_.aggregator, std::move(options));
}

Conv* Stack::get_conv(int64_t index) {
  const bool calls_only_conv = options_.model == LayerKind::sage || options_.model == LayerKind::gcn;
  return calls_only_conv && shape_.is_plain() ? layers_[index].get() : nullptr;
}

BlockRequirements Stack::get_block_requirements(int64_t index) {
  if (layers_.empty())
    return {.ids = is_training() && options_.feat_drop > 0,
            .degrees = options_.model == LayerKind::lightgcn,
            .edge_features = false};
  BlockRequirements requirements = layers_[index]->get_block_requirements();
  requirements.unique_sources |=
      !edge_layers_.empty() || (index == 0 && encoder_ && encoder_->has_projections());
  requirements.edge_features = uses_edge_features(options_) && shape_.edge_features > 0;
  requirements.relation_degrees = uses_edge_features(options_) && shape_.has_edge_attributes();
  return requirements;
}

at::Tensor Stack::layer(int64_t index, const Graph& block, const Rows& input) {
  Rows x = index == 0 && encoder_ ? encoder_->forward(input) : input;
  if (!options_.has_layer_weights()) {
    const at::Tensor embeddings =
        dropout(block, gather_typed_rows(x), index == 0 ? options_.feat_drop : 0, is_training());
    if (options_.model == LayerKind::mf) return embeddings.narrow(0, 0, block.num_dst());
    return propagate_light_gcn(block, embeddings, get_edge_weights(block), index, shape_.layers);
  }
  if (x.is_typed() && (!uses_typed_sage(options_, shape_) || !edge_layers_.empty() || options_.feat_drop > 0))
    x = gather_typed_rows(x);
  // The other models with edge attributes apply a ReLU to each message.
  if (index == 0 && options_.uses_attention() && shape_.has_edge_attributes()) x = x.tensor().relu();
  const at::Tensor h =
      edge_layers_.empty() ? run_layer(index, block, x) : run_layer_on_messages(index, block, x.tensor());
  return head_ && index + 1 == shape_.layers ? fused_linear(h, head_->weight, {.bias = head_->bias}) : h;
}

at::Tensor Stack::run_layer(int64_t index, const Graph& block, const ConvInput& x) {
  at::Tensor edge_weight = get_edge_weights(block);
  if (options_.model == LayerKind::rgcn) {
    const at::Tensor means = compute_relation_means(block).squeeze(1);
    edge_weight = edge_weight.defined() ? means.mul(edge_weight) : means;
  }
  if (!options_.uses_attention() || get_edge_encoding_dimension(shape_) == 0)
    return layers_[index]->forward(block, x, edge_weight);
  Graph encoded_block = block;
  encoded_block.edata().set(fields::kEdgeFeatures, encode_edges(block, shape_));
  return layers_[index]->forward(encoded_block, x, edge_weight);
}

// Gives each edge its own source, relu(x[u] + a linear function of the edge's encoding), so that any layer
// sees the edge's attributes.
at::Tensor Stack::run_layer_on_messages(int64_t index, const Graph& block, const at::Tensor& x) {
  const at::Tensor sources = dropout(block, x, options_.feat_drop, is_training());
  const torch::nn::Linear& edge_layer = edge_layers_[index];
  const at::Tensor messages =
      fused_linear(encode_edges(block, shape_), edge_layer->weight, {.bias = edge_layer->bias})
          .add_(gather_by_index(sources, EdgeIndex::to_sources(block)))
          .relu_();
  const Csr& edges = block.in_csr();
  Graph message_graph(Graph::Kind::bipartite, {edges.indptr, get_edge_ids(edges), edges.edge_ids},
                      block.num_edges());
  message_graph.dstdata() = block.dstdata();
  message_graph.edata() = block.edata();
  if (block.parent_info().key)
    message_graph.set_parent_info({.ids = block.parent_info().ids, .key = block.next_random_key()});
  return run_layer(index, message_graph, {messages, sources.narrow(0, 0, block.num_dst())});
}

}  // namespace shardsage
