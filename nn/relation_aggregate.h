// Aggregation into one row per destination, [self | relation 1 | relation 2 | ...], with only the relations
// that its type can have.
#pragma once

#include <shardsage/graph/block.h>
#include <shardsage/nn/edge_values.h>
#include <shardsage/nn/grouped_linear.h>
#include <shardsage/nn/stack_options.h>

namespace shardsage {

// The columns of the aggregated rows. A destination's own row is treated as one more relation, whose index is
// the relation count plus its type.
struct RelationColumns {
  RelationColumns(const std::vector<int64_t>& type_inputs, std::vector<RelationShape> graph_relations);

  std::vector<RelationShape> relations;
  // For each of `relations`.
  std::vector<int64_t> first_columns;
  std::vector<int64_t> column_counts;
  // For each destination type.
  std::vector<int64_t> row_dimensions;
};

// The edges of a block, followed by one edge from each destination to itself. The result of an aggregation is
// a flat tensor with one matrix for each destination type, whose rows are in the order of TypeGroups.
class RelationEdges {
 public:
  // `weights` has a row for each edge of `block`; the added edges have weight 1. `columns` must outlive this
  // object.
  RelationEdges(const Graph& block, const RelationColumns& columns, const at::Tensor& weights);

  MatrixSlice get_matrix(int64_t destination_type) const;

  // The row of `x` that each edge reads. If `x` is typed, it must have one part.
  EdgeOperand index_sources(const Rows& x) const;

  // Sums weighted values, for node types of equal dimension, in one pass.
  at::Tensor sum_values(const EdgeValues& values) const;
  // Sums weighted source rows, which are read in place from the part of each type.
  at::Tensor sum_typed_rows(const Rows& x) const;

 private:
  // For each edge, get_value(its relation), as int32.
  at::Tensor map_relations(const std::function<int64_t(int64_t)>& get_value) const;
  // Edges grouped by relation and then by `rows`, of which relation r has row_counts[r]. Returns the groups
  // of each relation.
  static std::vector<Csr> group_by_relation(const at::Tensor& relations, const at::Tensor& rows,
                                            const std::vector<int64_t>& row_counts);

  const RelationColumns& columns_;
  TypeGroups groups_;
  // The start of each type's matrix, followed by the total size.
  std::vector<int64_t> matrix_offsets_;
  at::Tensor sources_;
  at::Tensor relations_;
  // The destination's row in the matrix of its type.
  at::Tensor matrix_rows_;
  at::Tensor weights_;
};

}  // namespace shardsage
