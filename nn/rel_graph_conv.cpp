#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/searchsorted.h>
#include <ATen/ops/zeros.h>
#include <shardsage/base/error.h>
#include <shardsage/graph/block_fields.h>
#include <shardsage/nn/edge_encoding.h>
#include <shardsage/nn/edge_values.h>
#include <shardsage/nn/grouped_linear.h>
#include <shardsage/nn/rel_graph_conv.h>
#include <shardsage/tensor/device_read.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/primitives.h>
#include <torch/nn/init.h>

#include <numbers>

namespace shardsage {
namespace {

// Sums the rows of each occurring pair of relation and destination, multiplies each sum once, and adds the
// products.
at::Tensor sum_relation_messages(const Graph& graph, const Rows& x, const at::Tensor& relations,
                                 const at::Tensor& norm, const at::Tensor& matrices) {
  const int64_t relation_count = matrices.size(0);
  const auto [keys, sorted_edges] = relations.to(at::kLong)
                                        .mul_(graph.num_dst())
                                        .add_(graph.edge_destinations())
                                        .sort(/*stable=*/std::optional(true), 0, false);
  const at::Tensor edge_ids = sorted_edges.to(at::kInt);
  const at::Tensor starts = find_positions(at::constant_pad_nd(keys, {1, 0}, -1).diff().ne(0));
  const Graph segments(Graph::Kind::bipartite,
                       {at::constant_pad_nd(starts.to(at::kLong), {0, 1}, graph.num_edges()),
                        gather_rows(graph.edge_sources(), edge_ids), edge_ids},
                       graph.num_src());
  const at::Tensor first_edges = gather_rows(edge_ids, starts);
  const at::Tensor host_offsets = read_to_host(at::searchsorted(
      gather_rows(relations, first_edges), make_range(0, relation_count + 1, graph.device())));
  const auto offsets = as_span<const int64_t>(host_offsets);
  std::vector<LinearGroup> groups;
  for (const at::Tensor& matrix : matrices.unbind()) {
    const int64_t first_row = offsets[groups.size()];
    const int64_t row_count = offsets[groups.size() + 1] - first_row;
    groups.push_back({MatrixSlice::from_rows(first_row, row_count, matrix.size(0)),
                      MatrixSlice::from_rows(first_row, row_count, matrix.size(1)), matrix.t()});
  }
  const at::Tensor products =
      grouped_linear(aggregate(segments, x, {norm}), groups, {starts.numel(), matrices.size(2)});
  const Csr by_destination = coo_to_csr(gather_rows(graph.edge_destinations(), first_edges),
                                        make_range(0, starts.numel(), graph.device()), graph.num_dst());
  return aggregate(Graph(Graph::Kind::bipartite, by_destination, starts.numel()), products);
}

}  // namespace

at::Tensor sum_basis_messages(const Graph& graph, const Rows& x, const at::Tensor& relations,
                              const at::Tensor& norm, const RelationMatrices& weights) {
  at::Tensor edge_weights = gather_by_index(weights.coefficients, {relations, weights.coefficients.size(0)});
  if (norm.defined()) edge_weights = edge_weights.mul(norm);
  const at::Tensor sums = sum_edge_values({{x, EdgeIndex::to_sources(graph)}}, edge_weights,
                                          EdgeIndex::to_destinations(graph), HeadLayout::shared_values);
  return fused_linear(sums, weights.matrices.flatten(0, 1).t());
}

RelGraphConvImpl::RelGraphConvImpl(int64_t in_features, int64_t out_features, int64_t num_rels,
                                   const RelGraphOptions& relation_options, ConvOptions options)
    : Conv(in_features, out_features, std::move(options)), relation_count_(num_rels) {
  using torch::nn::init::xavier_uniform_;
  const int64_t basis_count = relation_options.num_bases;
  require(num_rels > 0 && basis_count >= 0,
          "num_rels must be positive and num_bases non-negative, got {} and {}", num_rels, basis_count);
  const auto linear_r = register_module("linear_r", std::make_shared<torch::nn::Module>());
  const double bound = 1 / std::sqrt(in_features);
  weights_.matrices = linear_r->register_parameter(
      "W", at::empty({basis_count > 0 ? basis_count : num_rels, in_features, out_features})
               .uniform_(-bound, bound));
  if (basis_count > 0)
    weights_.coefficients = linear_r->register_parameter(
        "coeff", xavier_uniform_(at::empty({num_rels, basis_count}), std::numbers::sqrt2));
  if (options_.bias) bias_ = register_parameter("h_bias", at::zeros({out_features}));
  if (relation_options.layer_norm)
    layer_norm_ = register_module("layer_norm_weight", torch::nn::LayerNorm(std::vector{out_features}));
  if (relation_options.self_loop)
    loop_weight_ = register_parameter(
        "loop_weight", xavier_uniform_(at::empty({in_features, out_features}), std::numbers::sqrt2));
}

at::Tensor RelGraphConvImpl::forward(const Graph& graph, const ConvInput& x, const at::Tensor& etypes,
                                     const at::Tensor& norm) {
  Graph typed_graph = graph;
  typed_graph.edata().set(fields::kRelation, validate_ids(etypes, relation_count_, "relation"));
  return Conv::forward(typed_graph, x, norm);
}

at::Tensor RelGraphConvImpl::convolve(const Inputs& inputs) {
  const Graph& graph = inputs.graph;
  at::Tensor norm = inputs.edge_weight;
  if (norm.defined()) {
    require(norm.numel() == graph.num_edges(), "norm has {} elements, but the graph has {} edges",
            norm.numel(), graph.num_edges());
    norm = norm.reshape({graph.num_edges(), 1});
  }
  at::Tensor sum =
      weights_.coefficients.defined()
          ? sum_basis_messages(graph, inputs.src, get_edge_relations(graph), norm, weights_)
          : sum_relation_messages(graph, inputs.src, get_edge_relations(graph), norm, weights_.matrices);
  if (layer_norm_) sum = layer_norm_(sum);
  if (loop_weight_.defined()) sum.add_(fused_linear(inputs.dst, loop_weight_.t()));
  return apply_output_stages(inputs, bias_,
                             [&](const Epilogue& epilogue) { return apply_epilogue(sum, epilogue); });
}

}  // namespace shardsage
