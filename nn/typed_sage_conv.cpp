#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/ones.h>
#include <shardsage/base/error.h>
#include <shardsage/nn/autograd.h>
#include <shardsage/nn/edge_encoding.h>
#include <shardsage/nn/rel_graph_conv.h>
#include <shardsage/nn/type_encoder.h>
#include <shardsage/nn/typed_sage_conv.h>
#include <shardsage/tensor/allocator.h>
#include <shardsage/tensor/gather.h>

#include <cmath>
#include <numeric>

namespace shardsage {
namespace {

// The backward pass is the inverse permutation.
at::Tensor restore_destination_order(const at::Tensor& grouped, const TypeGroups& groups) {
  at::Tensor result = gather_rows(grouped.detach(), groups.positions);
  set_backward(result, {grouped}, {}, [order = groups.order](const BackwardContext& context) {
    return std::vector{gather_rows(context.grad_output.contiguous(), order)};
  });
  return result;
}

void initialize_uniform(const at::Tensor& weight, double fan_in) {
  weight.detach().uniform_(-1 / std::sqrt(fan_in), 1 / std::sqrt(fan_in));
}

}  // namespace

TypedSAGEConv::TypedSAGEConv(const TypedSAGEOptions& typed_options, int64_t out_features, ConvOptions options)
    : Conv(std::ranges::max(typed_options.type_inputs), out_features, std::move(options)),
      typed_options_(typed_options),
      columns_(typed_options.type_inputs,
               typed_options.basis_count > 0 ? std::vector<RelationShape>() : typed_options.relations) {
  const int64_t in_features = in_features_.src;
  const int64_t relation_count = std::ssize(typed_options.relations);
  require(typed_options.basis_count == 0 || !typed_options.has_edge_attributes(),
          "TypedSAGEConv cannot combine bases with edge attributes");
  require((typed_options.basis_count == 0 && !typed_options.has_edge_attributes()) ||
              std::ranges::min(typed_options.type_inputs) == in_features,
          "with bases or edge attributes, TypedSAGEConv needs one input dimension for all node types");
  const auto type_list = register_module("types", std::make_shared<torch::nn::Module>());
  for (const int64_t dimension : columns_.row_dimensions) {
    type_layers_.push_back(type_list->register_module(
        std::to_string(type_layers_.size()),
        torch::nn::Linear(torch::nn::LinearOptions(dimension, out_features).bias(options_.bias))));
    if (options_.bias) type_layers_.back()->bias.detach().zero_();
  }
  // Each term of a type's output has the same variance, whatever its dimension, and their sum has that of
  // SAGEConv's two terms.
  for (size_t r = 0; r < columns_.relations.size(); ++r) {
    const int32_t type = columns_.relations[r].destination_type;
    const double term_count = std::ranges::count(columns_.relations, type, &RelationShape::destination_type);
    initialize_uniform(
        type_layers_[type]->weight.detach().narrow(1, columns_.first_columns[r], columns_.column_counts[r]),
        columns_.column_counts[r] * std::max(1.0, term_count / 2));
  }
  if (typed_options.basis_count > 0) {
    bases_ = register_parameter("bases", at::empty({typed_options.basis_count, in_features, out_features}));
    coefficients_ = register_parameter("coeff", at::empty({relation_count, typed_options.basis_count}));
    initialize_uniform(bases_, in_features);
    initialize_uniform(coefficients_, typed_options.basis_count);
  }
  if (typed_options.has_edge_attributes()) {
    age_weight_ = register_parameter(
        "age_weight", at::empty({typed_options.has_times ? kAgeBasisSize : 1, relation_count, in_features}));
    initialize_uniform(age_weight_, kAgeBasisSize);
  }
  if (typed_options.edge_features > 0) {
    edge_weight_ = register_parameter("edge_weight", at::empty({in_features, typed_options.edge_features}));
    initialize_uniform(edge_weight_, typed_options.edge_features);
  }
}

BlockRequirements TypedSAGEConv::get_block_requirements() const {
  BlockRequirements requirements = Conv::get_block_requirements();
  requirements.relation_degrees = typed_options_.has_edge_attributes();
  requirements.edge_features = typed_options_.edge_features > 0;
  requirements.destination_type_count = std::ssize(type_layers_);
  return requirements;
}

// The age term is a row of a table over all buckets and relations, which costs far less than a matmul for
// each edge.
EdgeValues TypedSAGEConv::add_edge_attributes(const Graph& block, EdgeOperand sources) const {
  const int64_t relation_count = age_weight_.size(1);
  const at::Tensor basis = typed_options_.has_times ? make_age_basis() : at::ones({1, 1});
  // The destinations' own rows use an additional bucket of zeros.
  const at::Tensor table = to_device(at::constant_pad_nd(basis, {0, 0, 0, 1}), block.device())
                               .mm(age_weight_.flatten(1))
                               .view({-1, in_features_.src});
  at::Tensor table_rows = get_edge_relations(block);
  if (typed_options_.has_times) table_rows = table_rows.add(compute_age_buckets(block), relation_count);
  table_rows = at::constant_pad_nd(table_rows, {0, block.num_dst()}, basis.size(0) * relation_count);
  EdgeValues values{
      .first = std::move(sources), .second = {table, {table_rows, table.size(0)}}, .negative_slope = 0};
  if (edge_weight_.defined()) {
    values.features = at::constant_pad_nd(get_edge_features(block, typed_options_.edge_features),
                                          {0, 0, 0, block.num_dst()});
    values.feature_weight = edge_weight_;
  }
  return values;
}

at::Tensor TypedSAGEConv::multiply_by_type(const Graph& block, const at::Tensor& aggregated,
                                           const std::function<MatrixSlice(int64_t)>& get_matrix,
                                           const Epilogue& epilogue) const {
  const TypeGroups types = group_destinations_by_type(block, std::ssize(type_layers_));
  const at::Tensor input_indices =
      epilogue.input_indices.defined() ? gather_rows(epilogue.input_indices, types.order) : types.order;
  std::vector<LinearGroup> groups;
  bool has_one_type = false;
  for (int64_t type = 0; type < std::ssize(type_layers_); ++type) {
    const int64_t row_count = types.count_nodes(type);
    has_one_type |= row_count == block.num_dst();
    groups.push_back({get_matrix(type),
                      MatrixSlice::from_rows(types.offsets[type], row_count, out_features_),
                      type_layers_[type]->weight,
                      {type_layers_[type]->bias, epilogue.relu, epilogue.dropout,
                       input_indices.narrow(0, types.offsets[type], row_count)}});
  }
  const at::Tensor grouped = grouped_linear(aggregated, groups, {block.num_dst(), out_features_});
  return has_one_type ? grouped : restore_destination_order(grouped, types);
}

at::Tensor TypedSAGEConv::convolve_with_bases(const Inputs& inputs, const at::Tensor& weights) {
  const Graph& block = inputs.graph;
  const TypeGroups types = group_destinations_by_type(block, std::ssize(type_layers_));
  const at::Tensor self_term = multiply_by_type(
      block, gather_by_index(gather_typed_rows(inputs.dst), {types.order, block.num_dst()}),
      [&](int64_t type) {
        return MatrixSlice::from_rows(types.offsets[type], types.count_nodes(type), in_features_.dst);
      },
      {});
  const Rows sources = inputs.src.is_typed() ? gather_typed_rows(inputs.src) : inputs.src;
  const at::Tensor sum =
      sum_basis_messages(block, sources, get_edge_relations(block), weights, {bases_, coefficients_})
          .add_(self_term);
  return apply_output_stages(inputs, {},
                             [&](const Epilogue& epilogue) { return apply_epilogue(sum, epilogue); });
}

at::Tensor TypedSAGEConv::convolve(const Inputs& inputs) {
  const Graph& block = inputs.graph;
  const bool has_edge_attributes = typed_options_.has_edge_attributes();
  at::Tensor weights = has_edge_attributes ? compute_relation_weights(block, std::gcd(in_features_.src, 4))
                                           : compute_relation_means(block);
  if (inputs.edge_weight.defined()) weights = weights.mul(inputs.edge_weight.reshape({block.num_edges(), 1}));
  if (bases_.defined()) return convolve_with_bases(inputs, weights);

  require(inputs.dst_is_src_prefix, "TypedSAGEConv takes the sources' features, not a pair");
  const RelationEdges edges(block, columns_, weights);
  const Rows& x = inputs.src;
  at::Tensor aggregated;
  if (has_edge_attributes) {
    aggregated = edges.sum_values(
        add_edge_attributes(block, edges.index_sources(x.is_typed() ? concatenate_parts(x) : x)));
  } else if (x.is_typed() && x.parts().size() > 1) {
    aggregated = edges.sum_typed_rows(x);
  } else {
    aggregated = edges.sum_values({edges.index_sources(x)});
  }
  return apply_output_stages(inputs, {}, [&](const Epilogue& epilogue) {
    return multiply_by_type(
        block, aggregated, [&](int64_t type) { return edges.get_matrix(type); }, epilogue);
  });
}

}  // namespace shardsage
