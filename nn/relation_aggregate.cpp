#include <ATen/ops/cat.h>
#include <shardsage/base/error.h>
#include <shardsage/graph/block_fields.h>
#include <shardsage/nn/autograd.h>
#include <shardsage/nn/edge_encoding.h>
#include <shardsage/nn/relation_aggregate.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/primitives.h>

namespace shardsage {
namespace {

at::Tensor look_up_values(const at::Tensor& keys, int64_t key_count,
                          const std::function<int64_t(int64_t)>& get_value) {
  return gather_rows(to_device(tabulate<int32_t>(key_count, get_value), keys.device()), keys);
}

std::vector<int64_t> compute_offsets(std::vector<int64_t> sizes) {
  sizes.push_back(0);
  exclusive_scan(sizes);
  return sizes;
}

}  // namespace

RelationColumns::RelationColumns(const std::vector<int64_t>& type_inputs,
                                 std::vector<RelationShape> graph_relations)
    : relations(std::move(graph_relations)), row_dimensions(type_inputs) {
  for (const auto& [source_type, destination_type] : relations) {
    first_columns.push_back(row_dimensions.at(destination_type));
    column_counts.push_back(type_inputs.at(source_type));
    row_dimensions[destination_type] += type_inputs[source_type];
  }
  for (int32_t type = 0; type < std::ssize(type_inputs); ++type) {
    relations.push_back({type, type});
    first_columns.push_back(0);
    column_counts.push_back(type_inputs[type]);
  }
}

RelationEdges::RelationEdges(const Graph& block, const RelationColumns& columns, const at::Tensor& weights)
    : columns_(columns), groups_(group_destinations_by_type(block, std::ssize(columns.row_dimensions))) {
  const int64_t type_count = std::ssize(columns.row_dimensions);
  std::vector<int64_t> matrix_sizes(type_count);
  for (int64_t type = 0; type < type_count; ++type)
    matrix_sizes[type] = groups_.count_nodes(type) * columns.row_dimensions[type];
  matrix_offsets_ = compute_offsets(std::move(matrix_sizes));

  const at::Tensor destinations = make_range(0, block.num_dst(), block.device());
  const at::Tensor types =
      block.dstdata().contains(fields::kNodeType) ? block.dstdata()[fields::kNodeType] : destinations.mul(0);
  const at::Tensor rows = groups_.positions.sub(
      look_up_values(types, type_count, [&](int64_t type) { return groups_.offsets[type]; }));
  sources_ = at::cat({block.edge_sources(), destinations});
  relations_ = at::cat({get_edge_relations(block), types.add(std::ssize(columns.relations) - type_count)});
  matrix_rows_ = at::cat({gather_rows(rows, block.edge_destinations()), rows});
  weights_ = at::cat({weights, weights.new_ones({block.num_dst(), weights.size(1)})});
}

MatrixSlice RelationEdges::get_matrix(int64_t destination_type) const {
  const int64_t dimension = columns_.row_dimensions[destination_type];
  return {matrix_offsets_[destination_type], groups_.count_nodes(destination_type), dimension, dimension};
}

at::Tensor RelationEdges::map_relations(const std::function<int64_t(int64_t)>& get_value) const {
  return look_up_values(relations_, std::ssize(columns_.relations), get_value);
}

EdgeOperand RelationEdges::index_sources(const Rows& x) const {
  if (!x.is_typed()) return {x, {sources_, x.size()}};
  return {x.parts()[0], {gather_rows(x.index(), sources_), x.parts()[0].size()}};
}

at::Tensor RelationEdges::sum_values(const EdgeValues& values) const {
  // The flat result is viewed as a matrix with one row, or segment, for each destination and relation.
  const int64_t dimension = values.first.table.width();
  const int64_t segment_count = matrix_offsets_.back() / dimension;
  require(segment_count <= kMaxNodes,
          "a block has {} pairs of destination and relation, above the limit of {}", segment_count,
          kMaxNodes);
  const auto get_relation_matrix = [&](int64_t relation) {
    return get_matrix(columns_.relations[relation].destination_type);
  };
  const at::Tensor segments =
      map_relations([&](int64_t relation) { return get_relation_matrix(relation).row_stride / dimension; })
          .mul_(matrix_rows_)
          .add_(map_relations([&](int64_t relation) {
            return (get_relation_matrix(relation).offset + columns_.first_columns[relation]) / dimension;
          }));
  return sum_edge_values(values, weights_, {segments, segment_count});
}

std::vector<Csr> RelationEdges::group_by_relation(const at::Tensor& relations, const at::Tensor& rows,
                                                  const std::vector<int64_t>& row_counts) {
  const std::vector<int64_t> offsets = compute_offsets(row_counts);
  require(offsets.back() <= kMaxNodes, "a block has {} pairs of node and relation, above the limit of {}",
          offsets.back(), kMaxNodes);
  const at::Tensor keys = look_up_values(relations, std::ssize(row_counts), [&](int64_t relation) {
                            return offsets[relation];
                          }).add_(rows);
  const Csr all = coo_to_csr(keys, keys, offsets.back());
  std::vector<Csr> groups(row_counts.size());
  for (size_t relation = 0; relation < groups.size(); ++relation)
    groups[relation] = {all.indptr.narrow(0, offsets[relation], row_counts[relation] + 1), {}, all.edge_ids};
  return groups;
}

at::Tensor RelationEdges::sum_typed_rows(const Rows& x) const {
  std::vector<Rows> parts;
  std::vector<at::Tensor> tables;
  std::vector<int64_t> part_sizes;
  for (const Rows& part : x.parts()) {
    parts.push_back(part.is_view() ? part : to_kernel_input(part.tensor(), "features"));
    tables.push_back(parts.back().table());
    part_sizes.push_back(part.size());
  }
  const std::vector<RelationShape>& shapes = columns_.relations;
  const at::Tensor part_rows =
      gather_rows(x.index(), sources_)
          .sub_(map_relations([&, offsets = compute_offsets(part_sizes)](int64_t relation) {
            return offsets[shapes[relation].source_type];
          }));
  std::vector<MatrixSlice> slices;
  std::vector<int64_t> source_counts;
  std::vector<int64_t> destination_counts;
  for (size_t r = 0; r < shapes.size(); ++r) {
    slices.push_back(get_matrix(shapes[r].destination_type)
                         .slice_columns(columns_.first_columns[r], columns_.column_counts[r]));
    source_counts.push_back(part_sizes[shapes[r].source_type]);
    destination_counts.push_back(slices.back().row_count);
  }

  at::Tensor result = allocate_pooled({matrix_offsets_.back()}, at::kFloat, x.device());
  const std::vector<Csr> by_destination = group_by_relation(relations_, matrix_rows_, destination_counts);
  for (size_t r = 0; r < shapes.size(); ++r) {
    if (destination_counts[r] == 0) continue;
    kernels::sum_edges({.values = {{parts[shapes[r].source_type], part_rows}},
                        .groups = by_destination[r],
                        .edge_count = relations_.numel(),
                        .weights = weights_},
                       slices[r].view(result));
  }
  set_backward(result, tables, {},
               [shapes, slices, source_counts, part_rows, relations = relations_, matrix_rows = matrix_rows_,
                weights = weights_](const BackwardContext& context) {
                 const std::vector<Csr> by_source = group_by_relation(relations, part_rows, source_counts);
                 std::vector<at::Tensor> gradients(context.needs_grad.size());
                 for (size_t r = 0; r < shapes.size(); ++r) {
                   at::Tensor& gradient = gradients[shapes[r].source_type];
                   // Every part gets a gradient, if only of zeros, from its type's own relation, which comes
                   // last.
                   const bool is_own_relation = r + gradients.size() >= shapes.size();
                   if (!context.needs_grad[shapes[r].source_type] ||
                       (slices[r].row_count == 0 && (!is_own_relation || gradient.defined())))
                     continue;
                   const at::Tensor term = allocate_pooled({source_counts[r], slices[r].column_count},
                                                           at::kFloat, weights.device());
                   kernels::sum_edges({.values = {{slices[r].view(context.grad_output), matrix_rows}},
                                       .groups = by_source[r],
                                       .edge_count = relations.numel(),
                                       .weights = weights},
                                      term);
                   gradient = gradient.defined() ? gradient.add_(term) : term;
                 }
                 return gradients;
               });
  return result;
}

}  // namespace shardsage
